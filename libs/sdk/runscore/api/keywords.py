"""Gives a method the fields of a query's or a body's model as its keywords, for type checkers and for `help`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from pydantic import BaseModel

Fields = ParamSpec("Fields")
Owner = TypeVar("Owner")
Id = TypeVar("Id")
Reply = TypeVar("Reply")


def keywords_from(
    model: Callable[Fields, BaseModel],
) -> Callable[[Callable[Concatenate[Owner, ...], Reply]], Callable[Concatenate[Owner, Fields], Reply]]:
    """Decorates a method that takes only `**fields`."""
    return functools.partial(_with_keywords, model)


def id_and_keywords_from(
    model: Callable[Fields, BaseModel],
) -> Callable[
    [Callable[Concatenate[Owner, Id, ...], Reply]], Callable[Concatenate[Owner, Id, Fields], Reply]
]:
    """Decorates a method that takes an id or a name, and then `**fields`."""
    return functools.partial(_with_keywords, model)


def _with_keywords(model: Any, method: Callable[..., Any]) -> Any:
    """Checks only the keywords' names. The server judges their values, so that its rules have one home."""
    own = inspect.signature(method)
    *positional, _ = own.parameters.values()
    keywords = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if field.is_required() else ...,
            annotation=field.annotation,
        )
        for name, field in model.model_fields.items()
    ]
    signature = own.replace(parameters=[*positional, *keywords])

    @functools.wraps(method)
    def call(*arguments: Any, **fields: Any) -> Any:
        signature.bind(*arguments, **fields)
        return method(*arguments, **fields)

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call
