"""`runscore try`: replays exported sessions through an evaluator, with no server."""

import asyncio
import logging
import sys
import time
import traceback
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import ValidationError
from uvicorn.importer import ImportFromStringError, import_from_string

from runscore_cli import display, serving
from runscore_cli.failure import CommandError, Exit
from runscore_cli.score_display import print_result
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.evaluators import TrialResult
from runscore_contracts.jsontext import parse_payload
from runscore_contracts.states import EvaluationStatus
from runscore_domain.errors import NoReplyError, SettingsError
from runscore_domain.next_step import Pending, Result, Transient, failure, poll_interval
from runscore_runtime.evaluator_client.client import EvaluatorClient
from runscore_runtime.evaluator_client.replies import classify
from runscore_runtime.http import server
from runscore_runtime.settings import Settings, load_settings

_PRINTED_FIELDS = ("status", "error", "scores", "reasoning", "summary", "evaluator_version")


def _read_exported_session(path: Path) -> bytes:
    advice = "make one with `runscore export ID -o FILE`"
    try:
        text = path.read_text(encoding="utf-8-sig")
        EvalRequest.model_validate(parse_payload(text))
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}", Exit.NOT_FOUND) from None
    except UnicodeDecodeError:
        raise CommandError(f"{path} is not UTF-8; {advice}", Exit.USAGE) from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise CommandError(f"{path} is not an exported session ({cause}); {advice}", Exit.USAGE) from None
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{path} is not one JSON object ({error}); {advice}", Exit.USAGE) from None
    return text.encode()


@asynccontextmanager
async def _serving_target(target: str) -> AsyncIterator[str]:
    """Gives the target's URL. An app is served over real HTTP too, as the dispatcher would call it."""
    if "://" in target:
        yield target
        return
    module, _, name = target.partition(":")
    # The target may be written as `evals.judge:app` or as `evals/judge.py:app`.
    is_file = module.endswith(".py")
    sys.path.insert(0, str(Path(module).parent.resolve() if is_file else Path.cwd()))
    try:
        app = import_from_string(f"{Path(module).stem if is_file else module}:{name or 'app'}")
    except ImportFromStringError as error:
        raise CommandError(f"{error} TARGET is a URL or module:app.", Exit.USAGE) from None
    except Exception:
        traceback.print_exc()
        raise CommandError(f"{target} raised while it was imported") from None
    with serving.open_listening_socket("127.0.0.1", 0) as listener:
        async with server.serving(app, listener, lifespan="auto"):
            yield serving.listener_url(listener)


async def _evaluate_transcript(evaluator: EvaluatorClient, transcript: bytes, settings: Settings) -> Result:
    deadline = time.monotonic() + settings.evaluator_max_poll_duration_secs
    try:
        outcome = classify(await evaluator.evaluate(transcript, f"try-{uuid.uuid4()}"), None)
        while isinstance(outcome, Pending):
            if time.monotonic() >= deadline:
                cause = "still pending after EVALUATOR_MAX_POLL_DURATION_SECS"
                return Result(EvaluationStatus.TIMEOUT, cause)
            await asyncio.sleep(min(poll_interval(outcome.next_poll_secs, 1), deadline - time.monotonic()))
            outcome = classify(await evaluator.get(f"/evaluate/{outcome.remote_id}"), outcome.remote_id)
    except NoReplyError as error:
        outcome = Transient(str(error))
    return (
        failure(f"{outcome.cause} (Runscore would retry this)") if isinstance(outcome, Transient) else outcome
    )


async def _evaluate_all_files(
    target: str, transcripts: dict[Path, bytes], as_json: bool
) -> list[dict[str, object]]:
    results = []
    async with _serving_target(target) as endpoint:
        settings = load_settings(evaluator_endpoint=endpoint)
        async with EvaluatorClient.from_settings(settings) as evaluator:
            for path, transcript in transcripts.items():
                started = time.monotonic()
                result = await _evaluate_transcript(evaluator, transcript, settings)
                took_ms = round(1000 * (time.monotonic() - started))
                fields = {name: getattr(result, name) for name in _PRINTED_FIELDS}
                results.append({"file": str(path), **fields, "duration_ms": took_ms})
                if not as_json:
                    heading = f"{path}: {result.status} in {took_ms:,} ms"
                    display.console().print(display.styled(heading, "bold"))
                    print_result(TrialResult(session_id=str(path), usage=None, **results[-1]))
    return results


def try_evaluator(target: str, paths: list[Path], *, as_json: bool) -> None:
    files = [file for path in paths for file in (sorted(path.glob("*.json")) if path.is_dir() else [path])]
    if not files:
        raise CommandError("there is no .json file to try", Exit.NOT_FOUND)
    transcripts = {path: _read_exported_session(path) for path in files}
    logging.basicConfig(format="%(message)s")
    try:
        results = asyncio.run(_evaluate_all_files(target, transcripts, as_json))
    except SettingsError as error:
        raise CommandError(str(error).replace("EVALUATOR_ENDPOINT", "TARGET"), Exit.USAGE) from None
    if as_json:
        display.print_json({"results": results})
    if failed := sum(result["status"] != EvaluationStatus.DONE for result in results):
        raise CommandError(f"{failed} of {len(results)} got no scores")
