"""Gathers a list that a span spreads over attributes, as in `llm.input_messages.0.message.role`."""

from typing import Any

from runscore_contracts.conversation.messages import Fields

# OpenInference names each item's kind after its index.
_FILLERS = frozenset(("message", "message_content", "tool_call", "document"))
_DEEPEST = 12


def pop_flattened_list(attributes: Fields, prefixes: tuple[str, ...]) -> list[Fields]:
    """Removes the list's attributes from `attributes`."""
    items: dict[int, Fields] = {}
    for name in [name for name in attributes if name.startswith(prefixes)]:
        prefix = next(prefix for prefix in prefixes if name.startswith(prefix))
        index, *steps = name[len(prefix) :].split(".", _DEEPEST)
        path = [step for step in steps if step not in _FILLERS]
        is_item = _is_list_index(index) and path
        if is_item and _try_to_set_at_path(items.setdefault(int(index), {}), path, attributes[name]):
            del attributes[name]
    return [_numbered_dicts_as_lists(items[index]) for index in sorted(items)]


def _is_list_index(step: str) -> bool:
    return step.isdecimal() and len(step) < 10


def _try_to_set_at_path(tree: Any, path: list[str], value: Any) -> bool:
    for step in path[:-1]:
        tree = tree.setdefault(step, {})
        if not isinstance(tree, dict):
            return False
    return tree.setdefault(path[-1], value) is value


def _numbered_dicts_as_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(map(_is_list_index, tree)):
        return [_numbered_dicts_as_lists(tree[index]) for index in sorted(tree, key=int)]
    return {name: _numbered_dicts_as_lists(value) for name, value in tree.items()}
