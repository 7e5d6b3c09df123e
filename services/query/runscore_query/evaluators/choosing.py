"""Which evaluators a request for scoring is for."""

from runscore_contracts.fields import split_commas
from runscore_domain.errors import NoEvaluatorError, UnknownEvaluatorError
from runscore_domain.evaluators import check_is_called
from runscore_store.tables.evaluators import EvaluatorRow


def choose_evaluators(evaluators: list[EvaluatorRow], named: list[str]) -> list[EvaluatorRow]:
    """Returns the named evaluators, or else all that are enabled. Raises if one is unknown or not enabled."""
    names = set(split_commas(named))
    if names - {one.name for one in evaluators}:
        raise UnknownEvaluatorError
    wanted = [one for one in evaluators if (one.name in names if names else one.enabled)]
    for one in wanted:
        check_is_called(one.name, one.kind)
    if not (wanted and all(one.enabled for one in wanted)):
        raise NoEvaluatorError
    return wanted
