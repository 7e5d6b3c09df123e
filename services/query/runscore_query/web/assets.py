"""The style sheets, script and icon. Their URLs change with their content, so browsers may keep them."""

import hashlib
from pathlib import Path

from fastapi import APIRouter, Response

from runscore_domain.errors import NotFoundError

router = APIRouter()

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.name: path.read_bytes() for path in Path(__file__).with_name("static").iterdir()}
_VERSION = hashlib.sha256(b"".join(content for _, content in sorted(_FILES.items()))).hexdigest()[:12]


def asset_url(name: str) -> str:
    return f"/static/{name}?v={_VERSION}"


@router.get("/static/{name}")
async def serve_asset(name: str) -> Response:
    if name not in _FILES:
        raise NotFoundError("not found")
    return Response(
        _FILES[name], headers={"Cache-Control": "max-age=31536000"}, media_type=_TYPES[Path(name).suffix]
    )
