"""Finds whether JSON names a user, whichever convention it follows and however deep the field lies."""

import json
import re
from collections.abc import Collection

_USER_FIELD = re.compile(r"user[._-]?id$", re.IGNORECASE)
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_.@-]+")


def text_in_every_spelling(user_id: str) -> str:
    """Returns the longest part of the id that JSON writers leave unescaped, which may be empty."""
    return max(_PLAIN_RUN.findall(user_id), key=len, default="")


def json_names_user(text: str, user_ids: Collection[str]) -> bool:
    """Returns whether a field such as `user.id` or `userId` has one of the ids, also in JSON within a string."""
    unread: list[tuple[str, object]] = [("", text)]
    while unread:
        name, value = unread.pop()
        if isinstance(value, dict):
            # Only the last step of the path matters, as in {"user": {"id": 7}}.
            parent = name.rpartition(".")[2]
            unread += [(f"{parent}.{key}", inner) for key, inner in value.items()]
        elif isinstance(value, list):
            unread += [(name, inner) for inner in value]
        elif type(value) in (str, int) and _USER_FIELD.search(name) and str(value) in user_ids:
            return True
        elif isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
            try:
                unread.append((name, json.loads(value, strict=False)))
            except (ValueError, RecursionError):
                if _has_field_in_broken_json(value, user_ids):
                    return True
    return False


def _has_field_in_broken_json(text: str, user_ids: Collection[str]) -> bool:
    """An exporter cuts a long attribute off, and some write a dictionary with Python's quotes."""
    any_id = "|".join(map(re.escape, user_ids))
    return bool(
        re.search(rf"""(?i:user[._-]?id)\\*["']\s*:\s*\\*["']?(?:{any_id})(?:[\\"',}}]|\s*$)""", text)
    )
