"""The same run, saved as different people and tools save it, gets the same scores."""

import gzip
import json
from codecs import BOM_UTF8
from datetime import datetime, timedelta, timezone

from runscore import reference_evaluator
from tests.support import running
from tests.support.api import ADMIN_KEY, ROOT

RUN = [json.loads(line) for line in (ROOT / "examples/run.jsonl").read_text().splitlines()]
RUN[3]["content"] += " Заказ в пути. ご注文 🚚"


def saved(name, spell_time=datetime.isoformat, **options):
    # Last event first, so that only the times can put the run in order.
    events = [
        {**one, "session_id": name, "timestamp": spell_time(datetime.fromisoformat(one["timestamp"]))}
        for one in RUN
    ]
    return "".join(json.dumps(one, **options) + "\n" for one in [*events[3:], *events[2::-1]])


FORMS = {
    "clean": saved("clean").encode(),
    "windows": BOM_UTF8 + saved("windows").replace("\n", "\r\n\r\n").encode(),
    "scripts-세션": saved("scripts-세션", ensure_ascii=False).encode(),
    "pretty": saved("pretty", indent=2).encode(),
    "gzip": gzip.compress(saved("gzip").encode()),
    "offset": saved(
        "offset", lambda at: str(at.astimezone(timezone(timedelta(hours=at.second - 8))))
    ).encode(),
    "no-zone": saved("no-zone", lambda at: at.strftime("%Y/%m/%d %H:%M:%S")).encode(),
    "seconds": saved("seconds", datetime.timestamp).encode(),
    "milliseconds": saved("milliseconds", lambda at: int(at.timestamp() * 1000)).encode(),
}
UNCLEAR = {
    "day-first": (saved("day-first", lambda at: at.strftime("%d/%m/%Y %H:%M:%S")).encode(), "is ambiguous"),
    "utf-16": (saved("utf-16").encode("utf-16"), "save the file as UTF-8"),
}


def test_each_form_gives_the_same_scores_or_names_its_fault(start, commands, tmp_path):
    for name, content in (FORMS | {name: content for name, (content, _) in UNCLEAR.items()}).items():
        (tmp_path / f"{name}.jsonl").write_bytes(content)
    with running.on_a_thread(running.asgi_server(reference_evaluator.app)) as endpoint:
        api = start(evaluator_endpoint=endpoint)
        sent = commands.run("send", tmp_path, runscore_url=api.url, runscore_key=ADMIN_KEY)
        results = api.evaluated(len(FORMS))
    assert {row["session_id"] for row in api.sessions()} == set(FORMS)
    for row in results:
        assert row["scores"] == {"helpfulness": 1, "tool_efficiency": 1, "factuality": 0.5}
        assert row["started_at"] == "2026-03-01T10:00:00Z"
    for name, (_, cause) in UNCLEAR.items():
        assert any(f"{name}.jsonl:" in line and cause in line for line in sent.stderr.splitlines())
