"""Finds the images and other files within a conversation, and separates them from the words."""

import base64
import re
from dataclasses import dataclass, field

from runscore_contracts.summaries import value_as_text

# The base64 of each kind of image starts like this. A stated type is not trusted, because a page serves the image.
_IMAGES = {"iVBORw0KGgo": "png", "/9j/": "jpeg", "R0lGOD": "gif", "UklGR": "webp"}
_BASE64 = "[A-Za-z0-9+/_-]"
_MEDIA_TYPE = r"[\w.+-]{1,40}/[\w.+-]{1,80}"
_DATA_URL = rf"data:(?P<type>{_MEDIA_TYPE})(?:;[\w=.-]{{1,80}}){{0,4}};base64,(?P<named>{_BASE64}++=*)"
_AN_IMAGE = rf"(?:{'|'.join(_IMAGES)}){_BASE64}{{60}}"
_MIXED = rf"(?={_BASE64}{{0,99}}[a-z])(?={_BASE64}{{0,99}}[A-Z])(?={_BASE64}{{0,199}}[0-9])"

_IN_TEXT = re.compile(
    rf"{_DATA_URL}|(?<!{_BASE64})(?P<bare>(?:{_AN_IMAGE}|(?={_BASE64}{{1000}}){_MIXED}){_BASE64}*+=*)"
)
_IN_PART = re.compile(rf'{_DATA_URL}|"(?P<bare>(?:{_AN_IMAGE}|{_BASE64}{{200}}){_BASE64}*+=*)"')
_MAY_HOLD_DATA = re.compile(r";base64,|(?<!\S)\S{64}")
_STATED_TYPE = re.compile(r'"((?:image|audio|video|application|text)/[\w.+-]{1,80})"')
_ADDRESS = re.compile(r'"([a-z][a-z0-9]{1,9}://[^"]+)"')
_NAMES_A_FILE = re.compile("image|audio|video|file|document|uri|blob|inline", re.IGNORECASE)


@dataclass(frozen=True)
class Attachment:
    label: str
    """The label stands for the file in text, as in `[image/png, 150 KB]`."""
    data: str | None = field(default=None, repr=False)
    """The file is here in base64, if it came within the event."""
    url: str | None = None

    @property
    def image_type(self) -> str | None:
        """Returns the file's media type, if it is an image that a browser can show."""
        return _sniff_image_media_type(self.data or "")

    @property
    def content(self) -> bytes | None:
        """Returns the file's bytes. If the sender cut the data short, it returns as much as there is."""
        if self.data is None:
            return None
        digits = self.data.rstrip("=")
        return base64.urlsafe_b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + "==")


def _sniff_image_media_type(data: str) -> str | None:
    kind = next((kind for start, kind in _IMAGES.items() if data.startswith(start)), None)
    # Sound files start as WebP does.
    return f"image/{kind}" if kind and (kind != "webp" or data[12:16] == "RUJQ") else None


def _inline_attachment(found: re.Match[str], stated_type: str | None = None) -> Attachment:
    data = found["named"] or found["bare"]
    media_type = _sniff_image_media_type(data) or found["type"] or stated_type or "binary data"
    return Attachment(f"[{media_type}, {max(len(data) * 3 // 4000, 1):,} KB]", data)


def split_text_and_attachments(text: str) -> tuple[str, list[Attachment]]:
    """Returns the text with a label in place of each file that it holds in base64, and those files."""
    taken: list[Attachment] = []

    def take_and_label(found: re.Match[str]) -> str:
        taken.append(_inline_attachment(found))
        return taken[-1].label

    return (_IN_TEXT.sub(take_and_label, text) if _MAY_HOLD_DATA.search(text) else text), taken


def attachment_in_part(part: object) -> Attachment | None:
    """Providers have dozens of shapes for a file in a message. Each has its data or its address somewhere."""
    if not isinstance(part, dict) or not _NAMES_A_FILE.search(str(part.get("type") or list(part))):
        return None
    text = value_as_text(part)
    if found := _IN_PART.search(text):
        stated = _STATED_TYPE.search(text)
        return _inline_attachment(found, stated and stated[1])
    if address := _ADDRESS.search(text):
        return Attachment(f"[{'image' if 'image' in text else 'file'} at {address[1]}]", url=address[1])
    return None
