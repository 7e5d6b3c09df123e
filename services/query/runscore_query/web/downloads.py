"""Answers that a browser saves as a file."""

import re
from urllib.parse import quote

from fastapi import Response


def attachment(name: str) -> dict[str, str]:
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    exact = "" if plain == name else f"; filename*=UTF-8''{quote(name, safe='')}"
    return {"Content-Disposition": f'attachment; filename="{plain}"{exact}'}


def transcript_file(session_id: str, transcript: bytes) -> Response:
    return Response(
        transcript, media_type="application/json", headers=attachment(f"session-{session_id}.json")
    )
