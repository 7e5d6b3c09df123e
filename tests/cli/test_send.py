import gzip
import json
from codecs import BOM_UTF8

import pytest

from runscore_cli.local.server import free_port
from runscore_contracts.limits import MIB
from tests.support.api import ADMIN_KEY, event, eventually, lines


@pytest.fixture
def api(start):
    return start("ingest", "query")


@pytest.fixture
def send(commands, api):
    return lambda *paths, **options: commands.run(
        "send", *paths, **{"runscore_url": api.url, "runscore_key": ADMIN_KEY, **options}
    )


def test_a_folder_is_sent_in_numbered_order_whatever_the_form_of_each_file(send, api, tmp_path):
    folder = tmp_path / "runs"
    (folder / "sub").mkdir(parents=True)
    files = {
        "part-1.jsonl": BOM_UTF8 + lines(event("1")).replace(b"\n", b"\r\n\r\n"),
        "part-2.ndjson.gz": gzip.compress(lines(event("2"))),
        "part-10.json": json.dumps([event("3"), event("4")], indent=2).encode(),
        "sub/last.JSONL": json.dumps(event("5"), indent=2).encode(),
        "notes.txt": b"not events",
        "._part-1.jsonl": b"\0\5\x16\7",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    for _ in range(2):
        sent = send(folder)
        assert (sent.returncode, sent.stdout, sent.stderr) == (0, "Accepted 5, refused 0.\n", "")
    api.post("/events", content=files["part-10.json"])
    assert [row["event_type"] for row in api.events()] == list("12345")
    assert all((folder / name).exists() for name in files)


def test_every_refused_line_is_named_and_the_rest_are_stored(send, api, tmp_path):
    path = tmp_path / "[red]mixed.jsonl"
    path.write_bytes(b"".join(lines(event("ok", at, text="x" * 5000)) + b"\noops\n" for at in range(250)))
    sent = send(path)
    assert (sent.returncode, sent.stdout) == (1, "Accepted 250, refused 250.\n")
    assert [line.partition(": not a JSON object")[0] for line in sent.stderr.splitlines()[:-1]] == [
        f"{path}:{number}" for number in range(3, 751, 3)
    ]
    assert len(api.events()) == 250


def test_equal_lines_are_all_stored_even_when_they_fall_into_different_batches(send, api, tmp_path):
    path = tmp_path / "ticks.jsonl"
    path.write_bytes(b"".join(lines(event("tick"), event("filler", at, text="x" * MIB)) for at in range(3)))
    for _ in range(2):
        assert send(path).stdout == "Accepted 6, refused 0.\n"
    assert len(api.events(event_type="tick")) == 3


def test_a_line_over_the_limit_or_a_damaged_file_costs_nothing_else(send, api, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(lines(event("1"), event("big", text="x" * 65 * MIB), event("2")))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(lines(event("3"), event("4")))[:-8])
    (tmp_path / "c.jsonl").write_bytes(lines(event("5")))
    sent = send(tmp_path / "a.jsonl", tmp_path / "b.jsonl.gz", tmp_path / "c.jsonl")
    assert sent.returncode == 1
    assert "a.jsonl:2: the event is over the limit of 16 MiB" in sent.stderr
    assert "b.jsonl.gz: cannot be read to its end" in sent.stderr
    assert [row["event_type"] for row in api.events()] == list("12345")


def test_a_server_with_a_small_limit_gets_smaller_batches(send, start, tmp_path):
    api = start("ingest", "query", max_body_bytes=1000)
    events = [*(event("tick", at % 3) for at in range(20)), event("big", text="x" * 1000), event("last", 9)]
    (tmp_path / "a.jsonl").write_bytes(lines(*events))
    sent = send(tmp_path / "a.jsonl", runscore_url=api.url)
    assert (sent.stdout, "a.jsonl:21: the request is over the limit" in sent.stderr) == (
        "Accepted 21, refused 1.\n",
        True,
    )
    assert len(api.events()) == 21


def test_standard_input_is_sent_as_it_comes(commands, api):
    process = commands.spawn("send", "-", runscore_url=api.url, runscore_key=ADMIN_KEY)
    process.stdin.write(lines(event("first")))
    process.stdin.flush()
    eventually(api.events)
    process.stdin.close()
    assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ({"runscore_key": "wrong"}, 4, "the key is not valid"),
        ({"runscore_key": ""}, 4, "RUNSCORE_KEY is not set"),
        ({"runscore_url": "localhost:8080"}, 2, "RUNSCORE_URL must be like"),
        ({"runscore_url": "", "runscore_key": ""}, 3, "no Runscore is running here"),
        ({"runscore_url": "closed"}, 3, "cannot reach"),
    ],
)
def test_an_expected_failure_is_one_line_and_its_own_exit_code(send, options, code, message):
    if options.get("runscore_url") == "closed":
        options = {"runscore_url": f"http://127.0.0.1:{free_port()}"}
    sent = send("-", stdin=lines(event("a")).decode(), **options)
    assert (sent.returncode, len(sent.stderr.splitlines())) == (code, 1)
    assert message in sent.stderr


def test_a_missing_file_stops_the_command_before_anything_is_sent(send, api, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(lines(event("a")))
    assert send(tmp_path / "a.jsonl", tmp_path / "absent.jsonl").returncode == 5
    assert api.events() == []


def test_watch_sends_only_finished_files_and_deletes_nothing_unasked(commands, api, tmp_path):
    spool = tmp_path / "spool"
    watcher = commands.spawn("send", "--watch", spool, runscore_url=api.url, runscore_key=ADMIN_KEY)
    eventually(lambda: "does not exist yet" in watcher.log.read_text())
    spool.mkdir()
    growing = lines(event("3"))
    (spool / "a.tmp").write_bytes(lines(event("2")))
    (spool / "b.jsonl").write_bytes(growing[:30])
    (spool / "c.jsonl").write_bytes(lines(event("1")))
    assert len(eventually(api.events)) == 1

    (spool / "a.tmp").rename(spool / "a.jsonl")
    (spool / "b.jsonl").write_bytes(growing)
    (spool / "c.jsonl").write_bytes(lines(event("1"), event("4")))
    eventually(lambda: len(api.events()) == 4)
    watcher.terminate()
    assert watcher.wait(60) == 0
    assert len(list(spool.iterdir())) == 3


def test_watch_outlasts_an_outage_and_deletes_only_what_is_wholly_stored(commands, start, tmp_path):
    spool, port = tmp_path / "spool", free_port()
    spool.mkdir()
    (spool / "1.jsonl").write_bytes(lines(event("a")) + b"oops\n")
    (spool / "2.jsonl").write_bytes(lines(event("b")))
    server = {"runscore_url": f"http://127.0.0.1:{port}", "runscore_key": ADMIN_KEY}
    watcher = commands.spawn("send", "--watch", "--delete", spool, **server)
    eventually(lambda: "trying again" in watcher.log.read_text())
    api = start("ingest", "query", port=port)
    eventually(lambda: not (spool / "2.jsonl").exists())
    assert (spool / "1.jsonl").exists()
    assert len(api.events()) == 2
    assert watcher.log.read_text().count("1.jsonl:2: not a JSON object") == 1
