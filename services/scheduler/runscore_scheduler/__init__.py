"""Decides when a session is evaluated, recovers work whose message was lost, feeds backfills, and raises alerts."""

from runscore_runtime.service import Service
from runscore_scheduler.alerts.checking import check_alerts
from runscore_scheduler.alerts.webhooks import deliver_webhooks
from runscore_scheduler.backfills import feed_backfills
from runscore_scheduler.evaluator_watch import watch_evaluator
from runscore_scheduler.gauges import measure_backlog
from runscore_scheduler.planning import consume_ends, sweep_forever
from runscore_scheduler.tallies import rebuild_tallies

service = Service(
    loops=[
        watch_evaluator,
        consume_ends,
        sweep_forever,
        feed_backfills,
        check_alerts,
        deliver_webhooks,
        measure_backlog,
        rebuild_tallies,
    ],
    needs_broker=True,
)
