"""Decides when a session is evaluated, recovers work whose message was lost, feeds backfills, and raises alerts."""

from runscore_runtime.http.probes import BROKER, WRITING
from runscore_runtime.service import Service
from runscore_scheduler import (
    backfills,
    backlog,
    env_evaluator,
    evaluator_watch,
    planning,
    recoveries,
    reminders,
    statistics,
    tallies,
    upkeep,
)
from runscore_scheduler.alerts import checking, webhooks

service = Service(
    first_loop=env_evaluator.keep_registered,
    subscribe=planning.subscribe_to_ends,
    loops=[
        evaluator_watch.read_configs,
        planning.sweep,
        reminders.recover_lost_messages,
        recoveries.feed_recoveries,
        backfills.feed_backfills,
        checking.check_alerts,
        webhooks.deliver_webhooks,
        backlog.measure_backlog,
        tallies.rebuild_tallies,
        statistics.gather_statistics,
        upkeep.delete_expired,
    ],
    checks=[WRITING, BROKER],
)
