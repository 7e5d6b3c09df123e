import sys
from pathlib import Path

import pytest

from tests.support.api import ADMIN_KEY, event
from tests.support.sizes import sized
from tests.support.tools import run

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.slow
def test_generated_requests_meet_no_5xx_and_no_reply_that_breaks_the_schema(api, tmp_path):
    api.add(
        event("model_response", input_tokens=5, context_window=10), event("error", 1), event("agent_end", 2)
    )
    api.result()
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.session_id" = "s1"\n')
    # This first reading builds the document, for which Schemathesis would wait only ten seconds.
    operations = sum(map(len, api.read("/openapi.json")["paths"].values()))
    report = run(
        Path(sys.executable).with_name("schemathesis"),
        *(
            "run",
            f"{api.url}/openapi.json",
            "--header",
            f"Authorization: Bearer {ADMIN_KEY}",
            "--checks",
            CHECKS,
        ),
        *(
            "--seed",
            1,
            "--max-examples",
            sized(8, 50),
            "--phases",
            "examples,fuzzing",
            "--generation-database",
            "none",
        ),
        *("--suppress-health-check", "all", "--request-timeout", 60),
        cwd=tmp_path,
    )
    assert f"Tested: {operations}" in report


def test_every_reply_has_a_type(start):
    document = start("query").read("/openapi.json")
    assert "/v1/evaluations" in document["paths"]
    assert "Evaluation" in document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            success = next(
                reply for status, reply in operation["responses"].items() if status.startswith("2")
            )
            assert success["content"]["application/json"]["schema"].keys() & {"$ref", "type", "anyOf"}, path
    for name, schema in document["components"]["schemas"].items():
        assert schema.keys() & {"properties", "enum"}, name
