import json

from tests.support.api import event

LONG = " ".join(f"word{number}" for number in range(200))
SAID = {
    "apostrophe": "I don\u2019t know",
    "lines": "first line\nsecond  line",
    "nested": json.dumps({"city": "Malmö", "note": 'say "hej"'}),
    "long": LONG,
    "nearly": LONG[:900],
}
QUOTES = {
    "DON'T know": "apostrophe",
    "  first line second line ": "lines",
    '"line second"': "lines",
    "\u201cmalmÖ\u201d": "nested",
    'say "hej"': "nested",
    LONG: "long",
}


def test_a_phrase_is_found_as_people_quote_it_and_an_id_finds_its_session(api):
    api.add(*(event("tool_result", 0, name, output=text) for name, text in SAID.items()))
    api.add(event("note", 0, "mention", text="see lines"))
    for quote, name in QUOTES.items():
        found = api.events(search=quote), api.sessions(search=quote)
        assert [[row["session_id"] for row in rows] for rows in found] == [[name]] * 2, quote
    assert [row["session_id"] for row in api.sessions(search=" lines ")] == ["lines"]


def test_a_phrase_is_not_found_within_an_escape(api):
    said = {"escaped": "注文\norder", "nested": json.dumps(["注文"]), "plain": "文6587 no C:\\users\\nora"}
    api.add(*(event("step", 0, name, text=text) for name, text in said.items()))
    for phrase, names in {
        "6587": ["plain"],
        "ce8": [],
        "nor": ["plain"],
        "users": ["plain"],
        "order": ["escaped"],
    }.items():
        assert [row["session_id"] for row in api.sessions(search=phrase)] == names, phrase
