import re

import pytest

from runscore_cli.failure import CommandError
from runscore_cli.files.label_files import parse_label_file
from tests.support.api import ADMIN_KEY
from tests.support.labelled import label, post

EXPECTED = [label("s1", True), label("s2", False), label("s3", 0.75)]


@pytest.mark.parametrize(
    "content",
    [
        "session_id,key,value\ns1,ok,yes\ns2,Ok,No\ns3,ok,0.75\n",
        "\ufeffReview of March;;\r\n;;\r\nSession ID;ok;\r\ns1;TRUE;\r\n;;\r\ns2;FALSCH;\r\ns3;0,75;\r\ns4;;\r\n",
        'sep=,\nsession, ok\ns1, 👍\ns2, fail\ns3,"0,75"',
        "ok\tsession-id\ny\ts1\nn\ts2\n75%\ts3",
        '{"session_id":"s1","key":"ok","value":"yes"}\n\n{"session_id":"s2","key":"ok","value":false}\n'
        '{"session_id":"s3","key":"ok","value":0.75}',
        '[{"session_id":"s1","ok":true},\n {"session_id":"s2","ok":false}, {"session_id":"s3","ok":0.75}]',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_labels(content):
    found = parse_label_file(content.encode(), None, [])
    assert ([one for _, one in found.labels], found.problems) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("s3,yse", "no number, yes or no"),
        ("s3,0,5", "more cells"),
        ('s3,"1,234"', "thousands"),
        ("s1,no", "line 2 gives"),
        ("Total,1", "row of totals"),
        ('s3,"no\ns4,yes', "not closed"),
    ],
)
def test_a_doubtful_row_is_named_and_costs_only_itself(row, cause):
    found = parse_label_file(f"session_id,ok\ns1,yes\ns2,no\n{row}".encode(), None, [])
    ((line, reason),) = found.problems
    assert (line, cause in reason, [one for _, one in found.labels]) == (4, True, EXPECTED[:2])


def test_an_author_whom_a_spreadsheet_capitalised_is_one_author():
    found = parse_label_file(b"session_id,ok,author\ns1,yes,ann\ns2,no,Ann", None, [])
    assert [one["author"] for _, one in found.labels] == ["ann", "ann"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"session_id,a,b\ns,1,0", "--column"),
        (b"id,ok\ns,1", "session_id"),
        ("session_id,ok\né,1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_that_cannot_be_understood_says_why(content, cause):
    with pytest.raises(CommandError, match=cause):
        parse_label_file(content, None, [])


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
def test_an_export_imports_as_it_was_and_a_spreadsheet_runs_none_of_it(start, commands, tmp_path, name):
    api = start("query")
    post(
        api,
        label("-s1", -1.5, comment='=HYPERLINK("x")\nö', random=True, slice={"release": "1"}),
        label("s2", "kind", key="k"),
    )
    post(api, label("s3", True, "polite", random=True))
    post(api, label("s3", False, "polite"))

    def stored():
        return [one | {"id": 0, "updated_at": 0} for one in api.read("/v1/labels")["labels"]]

    before, where = stored(), {"runscore_url": api.url, "runscore_key": ADMIN_KEY}
    commands.run("labels", "export", "-o", tmp_path / name, **where)
    assert name == "labels.jsonl" or '"=' not in (tmp_path / name).read_text()
    api.delete("/v1/labels?author=admin")
    assert "3 session(s) are not stored" in commands.run("labels", "import", tmp_path / name, **where).stdout
    assert stored() == before


def test_an_import_says_what_it_replaces_and_its_dry_run_refuses_what_it_would(start, commands, tmp_path):
    api, path = start("query"), tmp_path / "march.csv"
    post(api, label("s1", True, "helpfulness"), label("s2", True, "helpfulness"))
    # The file takes two requests. By itself, the second would make `new` a scale and refuse nothing.
    rows = ["s1,Helpfulness,no,", "s2,Helpfulness,yes,", "s3,Helpfulness,4,", "s4,Helpfulness,no,robot"]
    rows += [*(f"s{number},new,yes," for number in range(1996)), "last,new,7,"]
    path.write_text("\n".join(["session_id,key,value,source", *rows]))

    def run(*options):
        where = {"runscore_url": api.url, "runscore_key": ADMIN_KEY}
        return commands.run("labels", "import", path, *options, code=1, **where)

    dry = run("--dry-run")
    assert [one["value"] for one in api.read("/v1/labels")["labels"]] == [True, True]
    assert "label/new" not in api.get("/v1/measures").text
    real = run()

    assert dry.stderr == real.stderr
    assert re.findall(r"csv:(\d+): (\w+)", real.stderr) == [
        ("4", "value"),
        ("5", "source"),
        ("2002", "value"),
    ]
    for result, imported, replaced in (
        (dry, "Would import", "Would replace"),
        (real, "Imported", "Replaced"),
    ):
        assert f"{imported} 1,998 label(s); refused 3" in result.stdout
        assert f"{replaced} 2 label(s) by the same authors, of which 1 had another value." in result.stdout
        assert "csv:2: Helpfulness of s1: true becomes false" in result.stdout
