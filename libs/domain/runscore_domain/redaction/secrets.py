"""Recognises keys, tokens and passwords, by their look or by the name that they stand under.

People choose passwords, so a password may look like anything, and its name must say what it is. Machines make keys and
tokens, so those look random, and a weaker name is enough.
"""

import re
from enum import Enum, auto
from functools import lru_cache

from runscore_domain.redaction.fields import WORD_START, Certainty, Field, Name, Span

MASK = "[secret]"
NAME_CUES = (
    *(
        "passw",
        "passph",
        "passc",
        "pass(?![a-z])",
        "pwd",
        "psk",
        "secret",
        "key",
        "token",
        "credential",
        "cookie",
    ),
    *("sig(?![a-z])", "signature", "hmac", "auth(?![a-z])", "authorization", "bearer", "jwt", "pin(?![a-z])"),
    *(
        "sessid",
        "session(?:id|(?![a-z_]))",
        "sid(?![a-z])",
        "identified by",
        "kennwort",
        "contrase\u00f1a",
        "senha",
        "mot de passe",
    ),
)

_KNOWN_KEY = re.compile(
    rf"{WORD_START}(?:"
    r"(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|xai-|AIza|ya29\.|GOCSPX-)[\w-]{16,}"
    r"|(?:hf|gsk|npm|rs|whsec|shp[a-z]{2}|dop_v1|r8|ntn|lin_api|dckr_pat|lsv2_[a-z]{2})_[A-Za-z0-9+/=]{24,}[\w-]*"
    r"|(?:pypi-|pplx-|tvly-|hvs\.|SG\.[\w-]{16,32}\.|ATATT|AGE-SECRET-KEY-)[\w=-]{24,}"
    r"|A[KS]IA[A-Z0-9]{16}"
    r"|(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"
    r")",
    re.ASCII,
)
# Every known key has such a run, and most text has none. Looking for one first is several times as quick.
_LONG_RUN = re.compile(r"[\w+/=.-]{19}", re.ASCII)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]++|-(?!----))*+-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    # The key has been cut off.
    r"|(?:(?:\s|\\[nr])++(?:[\w-]{1,20}: [^\n\\]*|[\w+/=]{16,}))*)"
)
_BOT_TOKEN = re.compile(r"(?<!\d)\d{6,12}(?::|%3A)(?=[\w-]{0,34}[A-Z])[\w-]{30,}", re.ASCII)
_URL = re.compile(r"://(?:(?P<user>[^\s:/@]{0,128})(?::(?P<password>[^\s/]{1,256}))?@)?(?P<rest>[\w.:/@%-]*)")
_URL_THAT_GRANTS_ACCESS = re.compile(
    r"hook|passw|reset|token|magic|invit|verif|activat|confirm", re.IGNORECASE
)
_PASSWORD_IN_A_COMMAND = re.compile(
    r"""(\bcurl [^\n]{0,200}?(?:-u|--user) ["']?[^\s:]{1,64}:|\bmysql\w* (?:[^\n]{0,200}? )?-p["']?"""
    r"""|\b(?:(?:docker|podman|az|helm registry) login|mongosh) (?:[^\n]{0,200}? )?-p ["']?|\bsshpass -p ?["']?"""
    r"""|\bredis-cli (?:[^\n]{0,200}? )?-a ["']?"""
    # This is a line of Postgres's password file.
    r"""|(?<![^\s"'])[\w.*-]{1,100}:5432:[\w*-]{1,63}:[A-Za-z][\w.-]{0,62}:)"""
    r"""(?!\$)[^\s"'\\]{4,}"""
)
_WORDS_OF_SUCH_COMMANDS = ("curl ", "mysql", " -p", "redis-cli ", ":5432:")
_SPEAKS_OF_A_PASSWORD = re.compile(
    r"[Pp](?:ass(?:w|\b(?<=[a-z]pass))|w\b)|PASSW|auth=|[Ll]ogin\b|[Cc]redentials\b|[Cc]onnect\w*\("
    # These are the Chinese, Japanese, Korean and Russian words.
    r"|密码|密碼|パスワード|비밀번호|ароль"
)
_KEY_AFTER_THE_WORD = re.compile(
    r"((?:API|api|[Ss]ecret|[Aa]ccess|[Aa]uth) (?:[Kk]ey|[Tt]oken)\b[^\n.]{1,60}?[ `'\"])([\w+/=-]{24,})(?![\w.]\w)"
)
_NEAR_CHARACTERS = 100
_POINTS_ELSEWHERE = re.compile(r"\b(?:[Ss]ee|[Vv]isit|[Rr]ead) $")
_CHOSEN = r"[A-Za-z\d!@#$%^&*+-]"
# With both cases and a digit, it is no word. It must also have a symbol, or be quoted or last, to be no name in code.
_LOOKS_LIKE_A_PASSWORD = re.compile(
    rf"(?<=[\s:\uff1a'\"])(?={_CHOSEN}*[a-z])(?={_CHOSEN}*[A-Z])(?={_CHOSEN}*\d)(?!{_CHOSEN}*[Pp]assw)"
    rf"(?:(?={_CHOSEN}*[!@#$%^&*]\w){_CHOSEN}{{8,40}}+(?!\.?[A-Za-z\d_])|{_CHOSEN}{{8,40}}+(?=['\"](?!:)|\r?\n|\Z))"
)

_PASSWORD = re.compile(
    r"(?:passw(?:or)?ds?|pwd|psk|passphrase|passcode|secret|identified by"
    r"|passwort|kennwort|contrase\u00f1a|\bsenha|mot de passe)$"
)
_CERTAIN_KEY = re.compile(
    r"(?:(?:api|secret|private|access|signing|encryption) ?key|(?:api|access|auth|refresh|session) ?token)$"
)
_KEY = re.compile(
    r"(?:key|token|secret|passw(?:or)?d|credential|signature|hmac|authorization|bearer|jwt|sessid|sessionid)s?\b"
    r"|\b(?:sig|auth|pass|connect sid)\b"
)
_AFTERTHOUGHT = re.compile(r"(?: (?:value|confirm|confirmation|again|hash|old|new|prod|dev|test|live))+$")
_ABOUT_A_KEY = re.compile(
    r"\b(?:id|name|arn|url|uri|path|file|fingerprint|type|prefix|version|address)s?$"
    r"|\b(?:public|primary|foreign|sort|partition|cache|idempotency|object|page|next|continuation) ?(?:key|token)"
)

_SCHEME = re.compile(r"(?:bearer|basic|token|bot|api-?key|key|digest|splunk) +", re.IGNORECASE)
_KEY_CHARACTERS = r"[\w+/=.~%:|$-]"
_START_OF_KEY = re.compile(rf"{_KEY_CHARACTERS}{{8,120}}", re.ASCII)
_WHOLE_KEY = re.compile(rf"(?:{_KEY_CHARACTERS}|\\/)*[\w+/=-]", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_DIGIT_MEETS_LETTER = re.compile(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)")
_CASE_CHANGE = re.compile(r"[a-z](?=[A-Z])")
_LONG_MIXED_RUN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}|[a-z]{26}|[A-Z]{26}")
_PLACE = re.compile(r"\w+://|arn:|[A-Z]:\\|~/|\.\.?/|/[a-z]{2,12}(?:/|$)|.*/.*\.[a-z\d]{2,4}$")

_BARE_WORD = re.compile(r"""(?:(?!\\[nr]|\\*["'`]|</)\S){1,500}""")
_NEXT_SETTING = re.compile(r"[&;,][A-Za-z_][\w. -]{0,30}=(?!=*$)")
_NEXT_PARAMETER = re.compile(r"[&#]")
_MORE_WORDS = re.compile(r"(?: [\w!?'-]{1,30}){1,30}(?=[ \t]*(?:\r?\n|\\n|\Z))")
_WORD_OF_CODE = re.compile(r"\b(?:if|or|and|await|new|not|lambda|where|WHERE|AND|OR)\b")
_STANDS_FOR_A_VALUE = re.compile(
    r"""\$[{(].* | \$[A-Z_]+\d? | \$[a-z_]+ | %[A-Z_]+%       # a shell's variable
    | \{[\w.{\[ ].*\} | \{\{ | %\(?\w*\)?s | :\w+             # a template's
    | <[\w -]+>? | \[\w+\].* | [*.\u2022#_|>?-]+ | [xX*-]{3,}  # a blank to fill in, or a mask
    | (?i:your[_ -].* | none | null | nil | undefined | true | false | yes | no | str | string | text | bytes | any
        | required | optional | missing | invalid | incorrect | expired | hidden | redacted | empty | unset | n/a
        | await | new | ok)""",
    re.VERBOSE,
)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*(?:[(\[](?:[\w.]*[)\]]*|[\w.]*\W*)$)|(?:self|this|os|process|env|var)\.[\w.]+$"
)
_VARIABLE_FOR_A_SECRET = re.compile(
    r"(?:[A-Za-z_.]*(?:[_.]|[a-z](?=[A-Z][a-z])))?(?i:password|passwd|pwd?|secret|key|token)(?:[_.][A-Za-z_.]+)?"
)
_IS_NO_PLAIN_WORD = re.compile(r"[\d@#$%^&+=]|[!*?_]\w|[a-z][A-Z]")
_COOKIES = re.compile(
    r"""[\w.-]+=(?:(?!\\[nr]|\\*["'`])[^\s;])*(?:; ?[\w.-]+=(?:(?!\\[nr]|\\*["'`])[^\s;])*)*"""
)
_PIN = re.compile(r"\d{4,8}(?![\w-]|\.\d)")


class _Holds(Enum):
    """Says what a name's value is."""

    PASSWORD = auto()
    KEY = auto()
    COOKIES = auto()
    SIGN_IN = auto()
    """As a cookie, this is a secret. As an ordinary field, it is an id."""
    PIN = auto()


def mask_by_look(text: str) -> str:
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub(MASK, text)
    if "://" in text:
        text = _URL.sub(_masked_url, text)
    if any(word in text for word in _WORDS_OF_SUCH_COMMANDS):
        text = _PASSWORD_IN_A_COMMAND.sub(rf"\1{MASK}", text)
    if _SPEAKS_OF_A_PASSWORD.search(text):
        text = _LOOKS_LIKE_A_PASSWORD.sub(_masked_if_near_the_word, text)
    if not _LONG_RUN.search(text):
        return text
    text = _KEY_AFTER_THE_WORD.sub(
        lambda found: found[1] + MASK if _looks_random(found[2]) else found[0], text
    )
    return _BOT_TOKEN.sub(MASK, _KNOWN_KEY.sub(MASK, text))


def _masked_if_near_the_word(found: re.Match[str]) -> str:
    is_near = _SPEAKS_OF_A_PASSWORD.search(
        found.string, max(0, found.start() - _NEAR_CHARACTERS), found.start()
    )
    return (
        MASK
        if is_near and not _POINTS_ELSEWHERE.search(found.string, max(0, found.start() - 8), found.start())
        else found[0]
    )


def _masked_url(url: re.Match[str]) -> str:
    """To know a webhook's address, or a link that resets a password, is to have it. Their random steps are secrets."""
    user, password, rest = url.groups()
    if cue := _URL_THAT_GRANTS_ACCESS.search(rest):
        named, *steps = rest[cue.start() :].split("/")
        rest = rest[: cue.start()] + "/".join(
            [named, *(MASK if _looks_random(one) else one for one in steps)]
        )
    if user is None:
        return f"://{rest}"
    if password and not _STANDS_FOR_A_VALUE.fullmatch(password):
        password = MASK
    return f"://{MASK if _looks_random(user) else user}{f':{password}' if password else ''}@{rest}"


def _looks_random(value: str) -> bool:
    """Words that are run together change between cases, or between letters and digits, less often than chance does."""
    value = value[:120]
    case_changes = len(_CASE_CHANGE.findall(value))
    return len(value) >= 12 and (
        len(_DIGIT_MEETS_LETTER.findall(value)) >= 4
        or case_changes >= max(3, len(value) / 6)
        or bool(_LONG_MIXED_RUN.search(value))
    )


@lru_cache(maxsize=4096)
def _what_name_holds(name: Name) -> _Holds | None:
    words = _AFTERTHOUGHT.sub("", " ".join(name.words))
    last = words.rpartition(" ")[2]
    # Test runners print PASS.
    if words == "pass" and name.is_capitalised:
        return None
    if (
        _PASSWORD.search(words)
        or _CERTAIN_KEY.search(words)
        or (words.endswith("pass") and name.is_capitalised)
    ):
        return _Holds.PASSWORD
    if last in ("cookie", "cookies"):
        return _Holds.COOKIES
    if words in ("sid", "session"):
        return _Holds.SIGN_IN
    if last == "pin":
        return _Holds.PIN
    return _Holds.KEY if _KEY.search(words) and not _ABOUT_A_KEY.search(words) else None


def is_name_of_one(name: Name) -> bool:
    return _what_name_holds(name) is not None


def find_in_field(field: Field) -> Span | None:
    """Returns where the secret is, if the field's value is one."""
    match _what_name_holds(field.name):
        case _Holds.PASSWORD:
            return _find_password(field) or _find_key(field)
        case _Holds.COOKIES if cookies := _COOKIES.match(field.text, field.start, field.end):
            return (field.start, field.end) if field.is_delimited else cookies.span()
        case _Holds.SIGN_IN if "value" not in field.text[max(0, field.start - 12) : field.start]:
            return None
        case _Holds.PIN:
            pin = _PIN.match(field.text, field.start, field.end)
            return pin.span() if pin else None
    return _find_key(field)


def _find_key(field: Field) -> Span | None:
    name, text = field.name, field.text
    scheme = _SCHEME.match(text, field.start, field.end)
    start = scheme.end() if scheme else field.start
    if not (found := _START_OF_KEY.match(text, start, field.end)) or _PLACE.match(value := found[0]):
        return None
    if field.is_delimited and " " in text[start : field.end] and not scheme:
        return None
    last = name.words[-1]
    # Such a name or scheme is used for nothing else, so its value need not look quite so random.
    is_clear = bool(scheme) or last in ("bearer", "pass", "cookie", "cookies") or name.is_capitalised
    is_clear |= last == "token" and (len(name.words) > 1 or field.is_in_a_url)
    if _UUID.fullmatch(value):
        is_key = is_clear or not last.startswith("key")
    elif is_clear and field.certainty > Certainty.DOUBTFUL:
        is_key = (
            _looks_random(value)
            or _has_letter_and_digit(value)
            or bool(scheme and _CASE_CHANGE.search(value))
        )
    else:
        is_key = _looks_random(value)
    if not is_key or _STANDS_FOR_A_VALUE.fullmatch(value):
        return None
    whole = None if field.is_delimited else _WHOLE_KEY.match(text, start)
    return start, whole.end() if whole else field.end if field.is_delimited else found.end()


def _has_letter_and_digit(value: str) -> bool:
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def _find_password(field: Field) -> Span | None:
    end = field.end if field.is_delimited else _end_of_bare_password(field)
    value, words = field.text[field.start : end], field.name.words
    if not value.strip() or _STANDS_FOR_A_VALUE.fullmatch(value) or _PLACE.match(value):
        return None
    if value.isdigit():
        # A short number under a name like `forgot_password` is a count.
        is_password = len(value) >= (6 if field.quote_to_add and len(words) > 1 else 4)
        is_password &= field.certainty > Certainty.DOUBTFUL
    elif not field.is_delimited and (len(value) < 3 or _is_code(field, value)):
        is_password = False
    elif field.certainty is Certainty.CERTAIN:
        # A sentence that speaks of the password is a message about it.
        is_password = not (" " in value and words[-1] in value.lower())
    elif field.certainty is Certainty.LIKELY:
        is_password = bool(_IS_NO_PLAIN_WORD.search(value))
    else:
        is_password = len(value) >= 7 and _has_letter_and_digit(value) and " " not in value
    return (field.start, end) if is_password else None


def _end_of_bare_password(field: Field) -> int:
    """A password goes to the next space. An `&`, a `;` or a `,` ends it only before another setting."""
    if not (word := _BARE_WORD.match(field.text, field.start)):
        return field.start
    if not field.name.is_capitalised or field.is_in_a_url:
        ending = _NEXT_PARAMETER if field.is_in_a_url else _NEXT_SETTING
        if next_setting := ending.search(word[0]):
            return field.start + next_setting.start()
    is_a_line_of_settings = field.text.endswith(" = ", 0, field.start) and word[0].isalnum()
    if (more := _MORE_WORDS.match(field.text, word.end())) and (
        field.name.words[-1] == "passphrase"
        or (is_a_line_of_settings and not _WORD_OF_CODE.search(word[0] + more[0]))
    ):
        return more.end()
    closers = "".join(closing for opening, closing in ("()", "[]", "{}") if opening not in word[0])
    return field.start + len(word[0].rstrip(f".,;:\\{closers}"))


def _is_code(field: Field, value: str) -> bool:
    """Code that fetches a secret, or passes on a variable that is named for one, holds none."""
    if _CODE.match(value) or value.startswith("--"):
        return True
    is_in_an_env_file = field.name.is_capitalised and field.text[field.start - 1] == "="
    return not is_in_an_env_file and bool(_VARIABLE_FOR_A_SECRET.fullmatch(value))
