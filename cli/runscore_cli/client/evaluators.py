"""What `runscore evaluators` sends and prints."""

import os
import re
import sys
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import typer

from runscore.judge import rubric as rubrics
from runscore_cli import display
from runscore_cli.client.api import Api, connect
from runscore_cli.display import print_json, print_table
from runscore_cli.failure import CommandError, Exit
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.evaluations import Usage
from runscore_contracts.evaluators import NAME_PATTERN, Evaluator, EvaluatorDetail, EvaluatorList, Trial
from runscore_contracts.fields import split_commas
from runscore_contracts.money import dollars

_STYLES = {"good": "green", "plain": "", "warn": "yellow", "bad": "red"}
_TRIAL_SECS = 900


class Wanted(NamedTuple):
    """The options as they were typed. None is one that was not."""

    url: str | None
    rubrics: list[str] | None
    model: str | None
    token_env: str | None
    filters: list[str] | None
    sample: str | None = None
    settle_secs: float | None = None
    max_concurrency: int | None = None
    max_per_minute: int | None = None
    folded: bool | None = None

    def body(self, api: Api, saved_name: str | None) -> dict[str, Any]:
        given = {
            "url": self.url,
            "judge": self._judge(api, saved_name),
            "token": None if self.token_env is None else _token(self.token_env),
            "filters": None if self.filters is None else _filters(self.filters),
            "sample_rate": None if self.sample is None else _share(self.sample),
            "settle_secs": self.settle_secs,
            "transcript": None if self.folded is None else "folded" if self.folded else "full",
        }
        limits = {"max_concurrency": self.max_concurrency, "max_per_minute": self.max_per_minute}
        body = {name: value for name, value in given.items() if value is not None}
        return body | {name: most or None for name, most in limits.items() if most is not None}

    def _judge(self, api: Api, saved_name: str | None) -> dict[str, Any] | None:
        if not (self.rubrics or self.model):
            return None
        saved = (api.read(_path(saved_name))["judge"] if saved_name else None) or {}
        try:
            judge = rubrics.load(self.rubrics).model_dump(mode="json") if self.rubrics else saved
        except rubrics.RubricError as error:
            raise CommandError(str(error), Exit.USAGE) from None
        model = self.model or judge.get("model") or saved.get("model")
        if not (judge and model):
            raise CommandError("a judge needs --rubric, and --model or `model` in the rubric", Exit.USAGE)
        return {**judge, "model": model}


def _token(variable: str) -> str:
    # It is not named, in case it is the token itself.
    if not (token := os.environ.get(variable, "").strip()):
        raise CommandError("--token-env takes the name of a variable, and that one is not set", Exit.USAGE)
    return token


def _filters(entries: list[str]) -> dict[str, list[str]]:
    names = {option.lstrip("-"): one.name for one in DIMENSIONS.values() for option in one.options}
    filters: dict[str, list[str]] = {}
    for name, is_pair, value in (entry.partition("=") for entry in entries if entry != "none"):
        if not is_pair:
            raise CommandError("--filter takes NAME=VALUE, as in agent=airline", Exit.USAGE)
        filters.setdefault(names.get(name, name), []).extend(split_commas([value]) or [value])
    return filters


def _share(text: str) -> float:
    try:
        share = Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share <= 1:
            return float(share)
    except InvalidOperation:
        pass
    raise CommandError("--sample takes a share such as 0.1, or a percentage such as 10%", Exit.USAGE)


def _path(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise CommandError("no evaluator has that name", Exit.NOT_FOUND)
    return f"/evaluators/{name}"


def _reach(one: Evaluator) -> str:
    filters = [f"{name}={'|'.join(values)}" for name, values in one.filters.items()]
    return ", ".join(["all" if one.sample_rate == 1 else f"{100 * one.sample_rate:g}%", *filters])


def _paid(usage: Usage) -> str:
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out, {dollars(usage.cost_usd)}"


def show_all(*, as_json: bool) -> None:
    found = connect().read("/evaluators")
    if as_json:
        return print_json(found)
    rows = (
        (
            one.name,
            display.text(one.health.verdict, _STYLES[one.health.tone]),
            f"{one.judge.model} at {one.url}" if one.judge else one.url,
            _reach(one),
            one.jobs.pending + one.jobs.polling,
            f"{one.health.detail}. {one.health.fix}" if one.health.fix else "",
        )
        for one in EvaluatorList.model_validate(found).evaluators
    )
    headings = "name", "verdict", "url", "scores", "jobs", ""
    return print_table(headings, rows, "There is no evaluator; add one with `runscore evaluators add`.")


def _print(found: Any, *, as_json: bool) -> None:
    if as_json:
        return print_json(found)
    one = EvaluatorDetail.model_validate(found)
    coverage = ", ".join(
        f"{count:,} {name.replace('_', ' ')}" for name, count in one.coverage if name != "since"
    )
    facts = {
        "verdict": f"{one.health.verdict}: {one.health.detail}. {one.health.fix}",
        "url": one.url,
        "token": {True: "saved", False: "none", None: "EVALUATOR_TOKEN"}[one.has_token],
        "judge": one.judge and f"{one.judge.model}: {', '.join(one.judge.criteria)}",
        "scores": _reach(one) + (f", after {one.settle_secs:g} s of quiet" if one.settle_secs else ""),
        "calls at once": one.max_concurrency,
        "calls a minute": one.max_per_minute,
        "latest sessions": coverage,
        "note": one.coverage.matches_nothing and "Its filters match none of them. Are they spelt rightly?",
        "latency": None if one.p50_ms is None else f"p50 {one.p50_ms:,.0f} ms, p95 {one.p95_ms:,.0f} ms",
        "last 30 days": one.usage and one.usage.input_tokens and _paid(one.usage),
    }
    return print_table((one.name, ""), ((name, value) for name, value in facts.items() if value))


def show(name: str, *, as_json: bool) -> None:
    _print(connect().read(_path(name)), as_json=as_json)


def add(name: str, wanted: Wanted, *, as_json: bool) -> None:
    api = connect()
    _print(
        api.call("POST", "/evaluators", json={"name": name, **wanted.body(api, None)}).json(), as_json=as_json
    )
    display.report(
        f"It scores what ends from now on. For history: runscore backfill --evaluator {name} --state open"
    )


def change(name: str, wanted: Wanted, *, as_json: bool) -> None:
    patch(name, wanted.body(connect(), name), as_json=as_json)


def patch(name: str, body: dict[str, Any], *, as_json: bool) -> None:
    _print(connect().call("PATCH", _path(name), json=body).json(), as_json=as_json)


def delete(name: str, *, confirmed: bool) -> None:
    if not confirmed and sys.stdin.isatty():
        typer.confirm(f"Delete the evaluator {name}?", abort=True, err=True)
    connect().call("DELETE", _path(name))
    print("Deleted. Its results stay.")


def try_out(name: str | None, wanted: Wanted, session_ids: list[str], limit: int, *, as_json: bool) -> None:
    api = connect()
    body = {**wanted.body(api, name), "name": name, "session_ids": session_ids, "limit": limit}
    found = api.call("POST", "/evaluators/try", json=body, timeout=_TRIAL_SECS).json()
    trial = Trial.model_validate(found)
    results = trial.results
    for name_to_hide in trial.not_found_to_hide:
        display.report(f"None of these runs has a field to hide named {name_to_hide}. Is it spelt rightly?")
    if as_json:
        print_json(found)
    for result in [] if as_json else results:
        paid = f", {_paid(result.usage)}" if result.usage else ""
        display.console().print(
            display.text(f"{result.session_id} ({result.duration_ms:,} ms{paid})", "bold")
        )
        display.print_result(result)
    if not results:
        raise CommandError("no run of its slice has ended yet", Exit.NOT_FOUND)
    if failed := sum(bool(result.error) for result in results):
        raise CommandError(f"{failed} of {len(results)} failed")
