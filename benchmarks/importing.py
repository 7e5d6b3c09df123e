"""`runscore import` of a folder of transcripts, against `runscore send` of the events that it makes."""

import itertools
import random
import shutil
import uuid

from benchmarks.rig import WARM_UP_SESSIONS, command_secs_and_mib, rates, warm_up
from runscore.encoding import event_as_json_line
from tests.support.servers import sql
from tests.support.transcripts import claude_call, claude_reply, claude_result, claude_user, read_runs, save

FOLDER_BYTES = 200 * 10**6
_TURNS_OF_THE_LONGEST = 1000


def _claude_code_lines(chance, turns):
    """Each turn has five tool calls, whose results have about 1,300 bytes on average and are saved twice."""
    session_id, clock = str(uuid.UUID(int=chance.getrandbits(128))), itertools.count(chance.randrange(10**6))

    def text(size):
        return chance.randbytes(int(size) // 2 + 1).hex()

    def place():
        return {"session_id": session_id, "uuid": text(32), "parentUuid": text(32), "gitBranch": "main"}

    for _ in range(turns):
        yield claude_user(next(clock), text(200), **place())
        for _ in range(5):
            reply_id, call_id, output = text(24), text(24), text(chance.lognormvariate(6.4, 1.25))
            yield claude_reply(next(clock), text(150), reply_id, output=2, **place())
            yield claude_reply(next(clock), claude_call(call_id, file_path=text(60)), reply_id, **place())
            yield claude_result(next(clock), call_id, output, toolUseResult={"stdout": output}, **place())
        yield claude_reply(next(clock), text(600), **place())


def write_transcripts(folder):
    chance, size = random.Random(1), 0
    for number in itertools.count():
        lines = list(_claude_code_lines(chance, chance.randint(1, 20) if number else _TURNS_OF_THE_LONGEST))
        path = save(folder / f"project-{number % 10}" / f"{lines[0]['sessionId']}.jsonl", *lines, is_old=True)
        if (size := size + path.stat().st_size) >= FOLDER_BYTES:
            return


def _write_events(folder, path):
    """Returns how many events the folder's transcripts make."""
    count = 0
    with path.open("wb") as file:
        for transcript in sorted(folder.rglob("*.jsonl")):
            for run in read_runs(transcript):
                file.writelines(event_as_json_line(event) + b"\n" for event in run.events)
                count += len(run.events)
    return count


def importing(rig):
    folder, events = rig.folder / "transcripts", rig.folder / "events.jsonl"
    write_transcripts(folder)
    count = _write_events(folder, events)
    with rig.runscore() as api:
        warm_up(api)
        send_secs, _ = command_secs_and_mib(rig, api, "send", events)
    with rig.runscore(evaluator_secs=0) as api:
        warm_up(api)
        api.evaluated(WARM_UP_SESSIONS)
        import_secs, mib = command_secs_and_mib(rig, api, "import", folder)
        # A later run is scored only once the scheduler has looked at every end before it.
        api.add_run("marker")
        api.evaluated(WARM_UP_SESSIONS + 1)
        assert not api.jobs()
        assert sql(api.database_url, "SELECT count(*) FROM events")[0][0] == count + 20 * WARM_UP_SESSIONS + 2
    shutil.rmtree(folder)
    events.unlink()
    took = f"in {import_secs:.0f} s and {mib:.0f} MiB"
    work = f"`runscore import` of {FOLDER_BYTES / 10**6:.0f} MB, as {count:,} events, {took}"
    yield rates(work, count / import_secs, count / send_secs, "events", "`send` of the same events")
