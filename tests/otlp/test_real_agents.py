"""Real frameworks and the stock exporter, set up by nothing but the variables in the docs."""

import html
import re
import shutil

import pytest

from runscore import reference_evaluator
from tests.support import running
from tests.support.api import ADMIN_KEY, ROOT, Api, session_path
from tests.support.docs import blocks, run_shell
from tests.support.tools import installed_programs

ASKED, FOUND, ANSWERED = (
    "Where is order 4821?",
    "It ships today and takes 12 days.",
    "Order 4821 arrives in 12 days.",
)
EXPECTED = {
    "pydantic_ai": (["support", "warehouse"], 300, [ASKED, "When does order 4821 ship?", FOUND, ANSWERED]),
    "langchain": (["support"], 200, [ASKED, ANSWERED]),
}


@pytest.mark.slow
def test_pydantic_ai_and_langchain_agents_are_scored_and_read_as_conversations(start, tmp_path):
    programs = installed_programs("agents.txt")
    with running.on_a_thread(running.asgi_server(reference_evaluator.app)) as endpoint:
        api = start(evaluator_endpoint=endpoint)
        environment = {
            "HOME": str(tmp_path),
            "RUNSCORE_URL": api.url,
            "RUNSCORE_KEY": api.new_key("events:add")["key"],
        }
        for count, (framework, (agents, tokens, said)) in enumerate(EXPECTED.items(), 1):
            shutil.copy(ROOT / f"examples/otel/{framework}_agent.py", tmp_path / "agent.py")
            run_shell(
                f"PATH={programs}:$PATH\n" + blocks("docs/how-to/opentelemetry.md", "sh")[0],
                tmp_path,
                environment,
            )
            result = api.evaluated(count)[0]
            assert result["scores"].items() >= {"helpfulness": 1, "tool_efficiency": 1}.items()
            assert (result["agent_id"], result["release"], result["environment"]) == (
                "support",
                "1.4.0",
                "prod",
            )
            session = api.read(session_path(result["session_id"]))
            assert ([one["agent_id"] for one in session["agents"]], session["input_tokens"]) == (
                agents,
                tokens,
            )

            with Api(api.url, None) as browser:
                browser.post("/sign-in", data={"key": ADMIN_KEY})
                page = html.unescape(browser.get(f"/sessions/{result['session_id']}").text)
            assert re.findall(r'class="said \w+"><b>\w+</b><p dir="auto">(.*?)</p>', page) == said
            values = re.findall(r"<pre>([^<]*?)</pre>", page)
            assert values == ["Help with orders.", '{"order": 4821}', FOUND]
