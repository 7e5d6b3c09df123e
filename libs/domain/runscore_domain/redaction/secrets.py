"""Masks keys, tokens and passwords, which are recognised by their look or by the name that stands before them."""

import re

START = r"(?:(?<![0-9A-Za-z])|(?<=\\[nrt]))"
"""This matches the start of a word. In text that quotes other text, a line break is a backslash and a letter."""

_NAME = (
    r"(?:pass(?:word|wd|phrase)s?|pwd|secret|api[_ -]?key|(?:access|auth|refresh|session|api)[_-]?token"
    r"|(?:secret|private|access)[_-]?key)(?:[_-]?(?:\d|confirm(?:ation)?|again|value))?"
)
# Each pattern first looks for how it could begin, which is several times as quick as trying all of it everywhere.
_START_OF_A_NAME = r"[PSARpsar](?i:as|wd|ec|pi|cc|ut|ef|es|ri)"
SECRET_FIELD_NAME = re.compile(rf"(?:{_NAME}|authorization|^token|cookie)$", re.IGNORECASE)

_KEY = re.compile(
    rf"(?=[srgxAyhnwe-][khilosaIKS2fpy_-])(?:{START}(?:"
    r"(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xai-|AIza|ya29\.)[\w-]{16,}"
    r"|(?:hf|gsk|npm|rs|whsec)_[A-Za-z0-9+/=]{24,}"
    r"|A[KS]IA[A-Z0-9]{16}"
    r"|(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"
    r")|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]*(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?)",
    re.ASCII,
)

_WORD = r"""(?!\[secret\])[^\s"'\\&,;<]{4,}"""
# After a colon or "is", a plain word is more likely the rest of the sentence.
_NO_PLAIN_WORD = rf"(?=\S{{0,64}}?(?:[\d@#$%^&_+=]|[a-z][A-Z]|[!*?]\w)){_WORD}"
_LONG = r"(?=[A-Za-z]{0,64}[\d_=.-])[\w+/=.~-]{16,}"
# Each pattern captures the text that stays as its only group, and then matches the secret.
_LED_UP_TO = (
    rf"""((?i:{_NAME})\\?["']? ?[:=] ?\\?')[^'\n]{{1,200}}?(?=\\?')""",
    rf"""((?i:{_NAME})\\?["']? ?[:=] ?\\?")[^"\n]{{1,200}}?(?=\\?")""",
    rf"((?i:{_NAME})(?:=| = |>)|--password |\bcurl [^\n]{{0,200}}?(?:-u|--user) [^\s:]{{1,64}}:){_WORD}",
    rf"((?i:{_NAME}\**:\** ?|{_NAME} is:? )`?){_NO_PLAIN_WORD}",
    rf"((?:Bearer|Basic|Token) |[?&](?:token|key|sig|signature)=|hooks\.slack\.com/services/){_LONG}",
    r"(://[^\s:/@]{0,64}:)[^\s/]{1,256}(?=@)",
)
_AFTER_ITS_NAME = re.compile(rf"(?={_START_OF_A_NAME}|--|cu|Be|Ba|To|[?&]|ho|:/)(?:{'|'.join(_LED_UP_TO)})")
_MAY_NAME_ONE = re.compile(r"pass|pwd|secret|key|token|bearer|basic|curl|sig|://")

STRING = r'"(?:[^"\\]++|\\.)*+"'
# In JSON, the name may stand apart from its value.
_BESIDE_ITS_NAME = re.compile(
    rf'(?="[nk]|\[|{_START_OF_A_NAME})(?:'
    rf'("(?:name|key)"\s*:\s*"[\w-]{{0,20}}(?:{_NAME}|authorization)"\s*,\s*"value"\s*:\s*'
    rf'|\[\s*"(?:x-[\w-]{{0,20}}(?:key|token)|authorization|cookie)"\s*,\s*){STRING}'
    # An object with a `type` is left alone, because it is a tool's schema.
    rf'|({_NAME}"\s*:\s*)(?:\[\s*{STRING}(?:\s*,\s*{STRING})*+\s*\]'
    rf'|\{{(?:\s*(?!"(?:type|\$ref)"){STRING}\s*:\s*{STRING}\s*,?)++\s*\}}))',
    re.IGNORECASE,
)


def mask_secrets(text: str) -> str:
    text = _KEY.sub("[secret]", text)
    if not _MAY_NAME_ONE.search(text.lower()):
        return text
    return _AFTER_ITS_NAME.sub(lambda found: f"{found[found.lastindex or 0]}[secret]", text)


def mask_secrets_in_json(text: str) -> str:
    if not _MAY_NAME_ONE.search(lower := text.lower()) and "authorization" not in lower:
        return text
    return _BESIDE_ITS_NAME.sub(r'\1\2"[secret]"', text)
