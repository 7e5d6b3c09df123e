"""Simulated slices of runs, with or without a planted cause, as the store would hand them to the domain."""

import itertools

import numpy

from runscore_contracts.queries.reports import ExplainQuery
from runscore_domain.causes import sentences
from runscore_domain.causes.conditions import RunCondition, RunSample

RUNS, SHARE, GOOD, BAD = 2000, 0.08, 0.85, 0.35
CAUSES = {
    "tag": [("tag", "plan:trial")],
    "tool": [("tool", "refund")],
    "model": [("model", "small")],
    "pair": [("tool", "pay"), ("tag", "channel:voice")],
}


def _traits(chance, size, cause, share):
    """Returns which runs meet each of some forty conditions, which are independent of each other."""
    shares = {name: share if name == cause else SHARE for name in CAUSES}

    def one_of(parameter, weights, prefix=""):
        drawn = chance.choice(
            len(weights), size, p=numpy.array(list(weights.values())) / sum(weights.values())
        )
        return {(parameter, prefix + value): drawn == place for place, value in enumerate(weights)}

    found = {
        ("tool", f"tool{n}"): chance.random(size) < rate
        for n, rate in enumerate(numpy.linspace(0.02, 0.9, 12))
    }
    found |= {("failure", f"f{n}"): chance.random(size) < 0.004 * n for n in range(1, 9)}
    found["tool", "refund"] = chance.random(size) < shares["tool"]
    found["tool", "pay"] = chance.random(size) < shares["pair"] / 0.3
    found |= one_of("tag", {"trial": shares["tag"], "free": 0.5, "pro": 0.5 - shares["tag"]}, "plan:")
    found |= one_of("tag", {"voice": 0.3, "web": 0.5, "mail": 0.2}, "channel:")
    found |= one_of("tag", dict.fromkeys("abcdefgh", 1), "region:")
    found |= one_of("model", {"small": shares["model"], "large": 0.6, "medium": 0.4 - shares["model"]})
    return found | one_of("agent_id", {"a": 3, "b": 2, "c": 1})


def simulated_slice(chance, size, cause=None, *, share=SHARE, rate=GOOD, trials=1, is_a_cost=False):
    """Returns a `Sample` of `size` runs, in which the runs that have the cause do worse.

    With `trials`, each task is run that many times, and has its own traits and its own difficulty.
    """
    traits = {
        name: runs.repeat(trials) for name, runs in _traits(chance, size // trials, cause, share).items()
    }
    rates = (
        chance.beta(rate, 1 - rate, size // trials).repeat(trials) if trials > 1 else numpy.full(size, rate)
    )
    if cause:
        rates[numpy.all([traits[name] for name in CAUSES[cause]], axis=0)] = BAD
    values = -chance.lognormal(0, 1.5, size) if is_a_cost else 1.0 * (chance.random(size) < rates)
    tasks = [None] * size
    if trials > 1:
        tasks = list(map(str, chance.integers(2**62, size=size // trials).repeat(trials)))
    members = {RunCondition(*name): numpy.flatnonzero(runs) for name, runs in traits.items()}
    lengths = [chance.poisson(5, size).tolist(), chance.lognormal(3, 1, size).tolist()]
    return RunSample(values.tolist(), tasks, members, lengths)


def findings(*sides):
    """Returns what the explanation finds in one slice, or between two."""
    return sentences.build_explanation(
        ExplainQuery(measure="ok"), sides, False, {}, lambda side, met: dict(met)
    ).findings


def is_first_finding(found, cause):
    wanted = dict(CAUSES[cause])
    return bool(found) and found[0].filters == wanted


QUESTIONS = {
    "a bad slice": lambda chance, cause: [simulated_slice(chance, RUNS, cause)],
    "a slice got worse": lambda chance, cause: [
        simulated_slice(chance, RUNS // 2),
        simulated_slice(chance, RUNS // 2, cause),
    ],
    "a bad slice doubled": lambda chance, cause: [
        simulated_slice(chance, RUNS // 2, cause),
        simulated_slice(chance, RUNS // 2, cause, share=2 * SHARE),
    ],
}
NOISE = {
    "passes": {},
    "even odds": {"rate": 0.5},
    "rare failures": {"rate": 0.98},
    "repeated tasks": {"trials": 4, "rate": 0.6},
    "skewed costs": {"is_a_cost": True},
}


def share_found_first(question, cause, repeats):
    chance = numpy.random.default_rng(1)
    return (
        sum(is_first_finding(findings(*QUESTIONS[question](chance, cause)), cause) for _ in range(repeats))
        / repeats
    )


def share_with_a_finding_in_noise(kind, sides, repeats):
    chance = numpy.random.default_rng(2)
    slices = (
        [simulated_slice(chance, RUNS // sides, **NOISE[kind]) for _ in range(sides)] for _ in range(repeats)
    )
    return sum(bool(findings(*one)) for one in slices) / repeats


if __name__ == "__main__":
    for question, cause in itertools.product(QUESTIONS, CAUSES):
        print(f"{question}, {cause}: first in {share_found_first(question, cause, 500):.1%}")
    for kind, sides in itertools.product(NOISE, (1, 2)):
        print(
            f"noise, {kind}, {sides} side(s): a finding in {share_with_a_finding_in_noise(kind, sides, 1000):.1%}"
        )
