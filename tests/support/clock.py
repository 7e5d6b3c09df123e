"""Sets the clock that every service goes by. The clock keeps ticking from wherever it is put."""

from datetime import timedelta

from tests.support.servers import sql


def set_clock(database_url, moment):
    offset = sql(database_url, "SELECT extract(epoch FROM $1 - statement_timestamp())", moment)[0][0]
    sql(
        database_url,
        "CREATE OR REPLACE FUNCTION runscore_now() RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE"
        f" RETURN statement_timestamp() + interval '{offset} seconds'",
    )


def move_clock(database_url, **duration):
    set_clock(database_url, sql(database_url, "SELECT runscore_now()")[0][0] + timedelta(**duration))
