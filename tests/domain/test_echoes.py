import html
import json
from urllib.parse import quote

import pytest

from runscore_contracts.quoted_secrets import without_secret

SECRET = "sk-Zq9/Xw+7Top&Secret=="


@pytest.mark.parametrize(
    "quoted",
    [
        SECRET,
        quote(SECRET, safe=""),
        quote(quote(SECRET, safe="")),
        html.escape(SECRET).replace("/", "&#x2F;"),
        json.dumps(SECRET)[1:-1].replace("/", "\\/").replace("+", "\\u002B"),
    ],
)
def test_a_secret_is_taken_out_however_it_is_quoted(quoted):
    assert without_secret(f"bad {quoted}, not sk-Zq9", SECRET) == "bad [token], not sk-Zq9"
