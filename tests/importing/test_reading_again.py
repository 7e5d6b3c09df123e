import gzip
import json
from codecs import BOM_UTF8

import pytest

from runscore.importers.recognising import find_format
from tests.support.transcripts import read_events, sample_file


@pytest.mark.parametrize("name", ["claude-code", "codex", "gemini-cli"])
def test_a_file_that_is_cut_anywhere_gives_only_lines_that_the_whole_file_gives(tmp_path, name):
    sample = sample_file(name)
    whole, content = set(map(json.dumps, read_events(sample))), sample.read_bytes()
    ends = [place + 1 for place, byte in enumerate(content) if byte == ord("\n")]
    extra = set()
    for cut in (end - short for end in ends for short in (0, 1, 20)):
        (path := tmp_path / sample.name).write_bytes(content[:cut])
        runs = list(find_format(sample).read_runs(path))
        assert not any(run.problems for run in runs)
        extra |= {json.dumps(event) for run in runs for event in run.events} - whole
    # Gemini CLI saves a reply's words before its tool calls, and until then they look like an answer.
    assert [json.loads(line)["type"] for line in extra] == ["agent_end"] * (name == "gemini-cli")


@pytest.mark.parametrize("name", ["claude-code", "codex", "gemini-cli"])
def test_a_file_that_was_saved_again_in_another_form_gives_the_same_lines(tmp_path, name):
    content, path = sample_file(name).read_bytes(), tmp_path / "saved"
    as_array = json.dumps(list(map(json.loads, content.splitlines())), indent=1).encode()
    for saved in (content.replace(b"\n", b"\r"), gzip.compress(BOM_UTF8 + content), as_array):
        path.write_bytes(saved)
        assert read_events(path) == read_events(sample_file(name))
