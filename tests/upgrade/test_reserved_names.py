"""An evaluator whose name has become reserved is renamed, and loses nothing."""

import asyncio

import asyncpg
import pytest
from alembic.operations import Operations
from alembic.runtime.environment import EnvironmentContext
from alembic.script import ScriptDirectory
from sqlalchemy import NullPool
from sqlalchemy.ext.asyncio import create_async_engine

from runscore_domain import evaluators as rules
from runscore_store.database.migrate import alembic_config
from tests.support import evaluators
from tests.support.api import SECRET_KEY
from tests.support.evaluator import done
from tests.support.running import call_on_a_thread
from tests.support.servers import sql

pytestmark = pytest.mark.slow


async def run_renaming(url, report):
    """Runs that one migration again. No release's dump has such an evaluator, so today's services have made it."""

    def upgrade(connection):
        config = alembic_config(connection, report)
        scripts = ScriptDirectory.from_config(config)
        (script,) = (one for one in scripts.walk_revisions() if "reserved_evaluator_name" in one.path)
        with EnvironmentContext(config, scripts) as environment:
            environment.configure(connection=connection)
            with Operations.context(environment.get_context()):
                script.module.upgrade()

    engine = create_async_engine(
        "postgresql+asyncpg://", async_creator=lambda: asyncpg.connect(url), poolclass=NullPool
    )
    async with engine.begin() as connection:
        await connection.run_sync(upgrade)


def test_an_evaluator_named_case_is_renamed_with_its_token_results_and_dashboards(
    start, settings, second, monkeypatch
):
    second.on_post = done(ok=1, kind="refund")
    api = start(secret_key=SECRET_KEY)
    monkeypatch.setattr(rules, "check_name", lambda _: None)
    evaluators.add(api, "case", second, token="a-token-for-the-evaluator")
    evaluators.add(api, "case-1", second, sample_rate=0)
    api.add_run(release="case/ok")
    api.evaluated(1, evaluator="case")
    api.put("/v1/measures/case/ok", json={"lower_is_better": True}).raise_for_status()
    filters = {"evaluator": "default,case", "score_filters": "case/ok:0..,tone:0..", "release": "case/ok"}
    display = {"featured_keys": ["case/ok", "showcase/ok"], "scores": {"case/ok": {"green": 1}}}
    api.post("/v1/dashboards", json={"name": "B", "definition": {"filters": filters, "display": display}})
    api.post(
        "/v1/labels",
        json={
            "labels": [
                {"session_id": "s1", "key": "ok", "value": 1, "random": True, "slice": {"evaluator": "case"}}
            ]
        },
    )
    api.stop()

    url, reported = settings["database_url"], []
    sql(url, "ALTER TABLE evaluators DROP token_sealed_as")
    call_on_a_thread(asyncio.run, run_renaming(url, reported.append))
    assert "that evaluator of default is renamed case-2" in reported[0]

    api = start(secret_key=SECRET_KEY)
    assert len(api.sessions(score_filters="case-2/ok:1..", category="case-2/kind:refund")) == 1
    summed = api.read("/v1/evaluations/aggregate", evaluator="case-2", bucket="day")
    assert [one["key"] for one in summed["score_stats"]] == ["case-2/ok"]
    assert [key for key in api.read("/v1/evaluations/score_keys") if "/" in key] == ["case-2/ok"]
    measures = {one["name"]: one["lower_is_better"] for one in api.read("/v1/measures")["measures"]}
    assert measures["case-2/ok"] is True
    assert api.read("/v1/labels")["labels"][0]["slice"] == {"evaluator": ["case-2"]}
    assert api.read("/v1/dashboards")["dashboards"][0]["definition"] == {
        "filters": {
            "evaluator": "default,case-2",
            "score_filters": "case-2/ok:0..,tone:0..",
            "release": "case/ok",
        },
        "display": {"featured_keys": ["case-2/ok", "showcase/ok"], "scores": {"case-2/ok": {"green": 1}}},
    }
    for count, token in ((2, "a-token-for-the-evaluator"), (3, "another-token-for-it")):
        if count == 3:
            evaluators.change(api, "case-2", token=token)
        api.add_run(f"s{count}")
        api.evaluated(count, evaluator="case-2")
        assert second.posts[-1].headers["authorization"] == f"Bearer {token}"
