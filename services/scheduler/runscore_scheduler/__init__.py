"""Decides when a session is evaluated, recovers work whose message was lost, feeds backfills, and raises alerts."""

from runscore_runtime.http.probes import BROKER, WRITING
from runscore_runtime.service import Service
from runscore_scheduler import backlog, clock_watch, env_evaluator, evaluator_watch, feeding, planning, upkeep
from runscore_scheduler.alerts import checking, webhooks

service = Service(
    first_loop=env_evaluator.keep_registered,
    subscribe=planning.subscribe_to_ends,
    loops=[
        clock_watch.follow_clock_steps,
        evaluator_watch.read_configs,
        planning.sweep,
        feeding.recover_lost_messages,
        feeding.feed_recoveries,
        feeding.feed_backfills,
        checking.check_alerts,
        webhooks.deliver_webhooks,
        backlog.measure_backlog,
        upkeep.rebuild_tallies,
        upkeep.gather_statistics,
        upkeep.delete_expired,
    ],
    checks=[WRITING, BROKER],
)
