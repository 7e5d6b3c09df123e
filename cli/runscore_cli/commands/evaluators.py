"""`runscore evaluators`."""

import json
import os
from contextlib import suppress
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

import typer

from runscore.api import Api
from runscore.judge import rubric as rubrics
from runscore_cli import display
from runscore_cli import options as o
from runscore_cli.failure import CommandError, Exit
from runscore_cli.score_display import print_result
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.evaluations import Usage
from runscore_contracts.evaluators import Evaluator, EvaluatorDetail, EvaluatorKind
from runscore_contracts.fields import split_commas
from runscore_contracts.money import format_dollars

evaluators = typer.Typer()

Name = Annotated[str, typer.Argument(help="The evaluator's name.")]
Most = Annotated[int | None, typer.Option(min=0, metavar="N", help="Over all dispatchers; 0 is no limit.")]

_URL = {"url": Annotated[str | None, typer.Option(help="A new one clears the token.")]}
_TRIAL_SETTINGS = {
    "rubrics": o.repeatable(
        "--rubric", metavar="FILE", help="Makes it a judge. A TOML file, or a shipped rubric's name."
    ),
    "model": Annotated[str | None, typer.Option(help="A judge's, in place of the rubric's.")],
    "token": o.single("--token-env", metavar="VARIABLE", help="The variable that holds its token."),
    "filters": o.repeatable(
        "--filter", metavar="NAME=VALUE", help="As in agent=airline. `none` takes them all away."
    ),
}
_SETTINGS = {
    **_TRIAL_SETTINGS,
    "sample_rate": o.single("--sample", metavar="SHARE", help="As in 0.1 or 10%."),
    "settle_secs": Annotated[
        float | None, typer.Option("--settle", metavar="SECS", help="Quiet to wait for after an end.")
    ],
    "max_concurrency": Most,
    "max_per_minute": Most,
    "transcript": Annotated[bool | None, o.flag("--folded/--full", "The form of its transcripts.")],
}


def _read_token(variable: str) -> str:
    # The message does not name the variable, in case what was typed is the token itself.
    if not (token := os.environ.get(variable, "").strip()):
        raise CommandError("--token-env takes the name of a variable, and that one is not set", Exit.USAGE)
    return token


def _parse_filters(entries: list[str]) -> dict[str, list[str]]:
    names = {option.lstrip("-"): one.name for one in DIMENSIONS.values() for option in one.options}
    filters: dict[str, list[str]] = {}
    for name, is_pair, value in (entry.partition("=") for entry in entries if entry != "none"):
        if not is_pair:
            raise CommandError("--filter takes NAME=VALUE, as in agent=airline", Exit.USAGE)
        filters.setdefault(names.get(name, name), []).extend(split_commas([value]) or [value])
    return filters


def _parse_share(text: str) -> float:
    with suppress(InvalidOperation):
        if 0 <= (share := Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return float(share)
    raise CommandError("--sample takes a share such as 0.1, or a percentage such as 10%", Exit.USAGE)


_PARSERS: dict[str, Any] = {
    "token": _read_token,
    "filters": _parse_filters,
    "sample_rate": _parse_share,
    "max_concurrency": lambda most: most or None,
    "max_per_minute": lambda most: most or None,
    "transcript": lambda is_folded: "folded" if is_folded else "full",
}


def _as_fields(settings: o.Given, api: Api, saved_name: str | None) -> dict[str, Any]:
    """Returns the API's fields for the typed settings. A saved judge supplies a rubric or model that is not given."""
    fields = {name: _PARSERS[name](value) if name in _PARSERS else value for name, value in settings.items()}
    sources, model = fields.pop("rubrics", None), fields.pop("model", None)
    if not (sources or model):
        return fields
    saved = api.evaluator(saved_name).judge if saved_name else None
    try:
        rubric = rubrics.load_merged_rubric(sources) if sources else saved
    except rubrics.RubricError as error:
        raise CommandError(str(error), Exit.USAGE) from None
    if not (rubric and (model := model or rubric.model or (saved and saved.model))):
        raise CommandError("a judge needs --rubric, and --model or `model` in the rubric", Exit.USAGE)
    return {**fields, "judge": rubric.model_dump(mode="json") | {"model": model}}


def _describe_address(one: Evaluator) -> str | None:
    if not one.enabled:
        return None
    return f"{one.judge and one.judge.model} at {one.url}" if one.kind is EvaluatorKind.JUDGE else one.url


def _describe_reach(one: Evaluator) -> str:
    if one.kind is EvaluatorKind.EXTERNAL:
        return "what is posted"
    filters = [f"{name}={'|'.join(values)}" for name, values in one.filters.items()]
    return ", ".join(["all" if one.sample_rate == 1 else f"{100 * one.sample_rate:g}%", *filters])


def _describe_usage(usage: Usage) -> str:
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out, {format_dollars(usage.cost_usd)}"


def _print_evaluator(api: TerminalApi, one: EvaluatorDetail, as_json: bool) -> None:
    if as_json:
        return display.print_json(api.last_json())
    counts = (f"{count:,} {name.replace('_', ' ')}" for name, count in one.coverage if name != "since")
    settling = f", after {one.settle_secs:g} s of quiet" if one.settle_secs else ""
    facts = {
        "verdict": f"{one.health.verdict}: {one.health.detail}. {one.health.fix}",
        "url": one.url,
        "token": one.kind is not EvaluatorKind.EXTERNAL
        and {True: "saved", False: "none", None: "EVALUATOR_TOKEN"}[one.has_token],
        "judge": one.judge and f"{one.judge.model}: {', '.join(one.judge.criteria)}",
        "scores": _describe_reach(one) + settling,
        "calls at once": one.max_concurrency,
        "calls a minute": one.max_per_minute,
        "latest sessions": ", ".join(counts),
        "note": one.coverage.matches_nothing and "Its filters match none of them. Are they spelt rightly?",
        "latency": None if one.p50_ms is None else f"p50 {one.p50_ms:,.0f} ms, p95 {one.p95_ms:,.0f} ms",
        "last 30 days": one.usage and one.usage.input_tokens and _describe_usage(one.usage),
    }
    return display.print_table((one.name, ""), ((name, value) for name, value in facts.items() if value))


@evaluators.callback(invoke_without_command=True)
@evaluators.command("list")
def list_evaluators(context: typer.Context, as_json: o.Json = False) -> None:
    """List the evaluators, each with its verdict."""
    if context.invoked_subcommand is not None:
        return None
    api = TerminalApi()
    found = api.evaluators()
    if as_json:
        return display.print_json(api.last_json())
    headings = "name", "verdict", "url", "scores", "jobs", ""
    when_empty = "There is no evaluator; add one with `runscore evaluators add`."
    return display.print_table(headings, map(_evaluator_cells, found), when_empty)


def _evaluator_cells(one: Evaluator) -> tuple[object, ...]:
    verdict = display.styled(one.health.verdict, display.STYLES_BY_TONE[one.health.tone])
    advice = f"{one.health.detail}. {one.health.fix}" if one.health.fix else ""
    jobs = one.jobs.pending + one.jobs.polling
    return one.name, verdict, _describe_address(one), _describe_reach(one), jobs, advice


@evaluators.command()
def show(name: Name, as_json: o.Json = False) -> None:
    """Show one, with its coverage, latency and spend."""
    api = TerminalApi()
    _print_evaluator(api, api.evaluator(name), as_json)


@evaluators.command()
def post(
    name: Annotated[str, typer.Argument(help="An external evaluator, which is made if it is new.")],
    session_id: str,
    scores: Annotated[
        list[str], typer.Argument(metavar="KEY=VALUE...", help="A number, true, false or a text.")
    ],
    *,
    summary: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    version: Annotated[str | None, typer.Option(metavar="TEXT", help="The evaluator's.")] = None,
    evaluation_id: Annotated[str | None, typer.Option("--id", help="A repeated one is stored once.")] = None,
    completed_at: Annotated[datetime | None, o.past_time("--at", "When it was scored, if not now.")] = None,
    as_json: o.Json = False,
) -> None:
    """Store a result that was made elsewhere."""
    api = TerminalApi()
    stored = api.add_evaluation(
        session_id=session_id,
        evaluator=name,
        scores=dict(map(_parse_score, scores)),
        summary=summary,
        evaluator_version=version,
        evaluation_id=evaluation_id,
        completed_at=completed_at,
    )
    return display.print_json(api.last_json()) if as_json else print(f"Stored {stored.evaluation_id}.")


def _parse_score(entry: str) -> tuple[str, object]:
    key, _, text = entry.partition("=")
    if not (key and text):
        raise CommandError(f"{entry!r} is no score; write it as KEY=VALUE", Exit.USAGE)
    try:
        return key, json.loads(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        return key, text


@evaluators.command()
@o.with_options(_SETTINGS)
def add(
    name: Name,
    url: Annotated[str, typer.Argument(help="Your evaluator's, or a judge's OpenAI-compatible provider's.")],
    settings: o.Given,
    as_json: o.Json = False,
) -> None:
    """Add one. It scores what ends from now on."""
    api = TerminalApi()
    _print_evaluator(api, api.add_evaluator(name=name, url=url, **_as_fields(settings, api, None)), as_json)
    backfill = f"runscore backfill --evaluator {name} --state open"
    display.report(f"It scores what ends from now on. For history: {backfill}")


@evaluators.command()
@o.with_options(_URL | _SETTINGS)
def change(name: Name, settings: o.Given, as_json: o.Json = False) -> None:
    """Change what is given, and keep the rest."""
    api = TerminalApi()
    _print_evaluator(api, api.change_evaluator(name, **_as_fields(settings, api, name)), as_json)


@evaluators.command("try")
@o.with_options(_URL | _TRIAL_SETTINGS | {"session_ids": o.Sessions})
def try_out(
    name: Annotated[str | None, typer.Argument(help="A saved evaluator; or give --url.")] = None,
    *,
    settings: o.Given,
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, max=10, help="So many of the latest runs.")
    ] = 3,
    as_json: o.Json = False,
) -> None:
    """Send it a few stored sessions, and store no result."""
    api = TerminalApi()
    trial = api.try_evaluator(**_as_fields(settings, api, name), name=name, limit=limit)
    for field in trial.not_found_to_hide:
        display.report(f"None of these runs has a field to hide named {field}. Is it spelt rightly?")
    if as_json:
        display.print_json(api.last_json())
    for result in [] if as_json else trial.results:
        usage = f", {_describe_usage(result.usage)}" if result.usage else ""
        heading = f"{result.session_id} ({result.duration_ms:,} ms{usage})"
        display.console().print(display.styled(heading, "bold"))
        print_result(result)
    if not trial.results:
        raise CommandError("no run of its slice has ended yet", Exit.NOT_FOUND)
    if failed := sum(bool(result.error) for result in trial.results):
        raise CommandError(f"{failed} of {len(trial.results)} failed")


@evaluators.command("resume", help="End a pause.")
@evaluators.command("pause", help="Make its work wait. None is dropped.")
def pause_or_resume(context: typer.Context, name: Name, as_json: o.Json = False) -> None:
    api = TerminalApi()
    _print_evaluator(api, api.change_evaluator(name, paused=context.info_name == "pause"), as_json)


@evaluators.command()
def delete(name: Name, yes: o.Yes = False) -> None:
    """Delete one. Its results stay, and its waiting jobs go."""
    if not yes:
        display.confirm_at_terminal(f"Delete the evaluator {name}?")
    Api().delete_evaluator(name)
    print("Deleted. Its results stay.")
