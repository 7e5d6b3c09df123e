"""The tests' view of a running Runscore: its HTTP API."""

import json
import re
import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from runscore_contracts.states import Permission

ADMIN_KEY = "admin-key-for-the-tests-0123456789"
SECRET_KEY = "secret-key-for-the-tests-0123456789"
ROOT = Path(__file__).parents[2]
START = datetime(2026, 3, 1, 10, tzinfo=UTC)


def shared(name):
    """Returns the path of a file of other people's data, or skips the test if the file is not here.

    It is only for tests of published figures or of real traces. Each has a twin on data of our own.
    """
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{name} is other people's data, which is not part of this repository")
    return path


def event(event_type, at=0, session_id="s1", **fields):
    """Returns an event whose timestamp is `at` seconds after `START`."""
    timestamp = (START + timedelta(seconds=at)).isoformat()
    return {"timestamp": timestamp, "session_id": session_id, "agent_id": "bot", "type": event_type, **fields}


def lines(*events):
    """Returns the events as a body of JSON lines."""
    return "".join(json.dumps(one) + "\n" for one in events).encode()


def eventually(probe, seconds=60):
    """Calls `probe` until it returns something true, and returns that.

    The limit only keeps a broken test from hanging; it is far above any expected wait.
    """
    began = time.monotonic()
    while not (found := probe()):
        waited_secs = time.monotonic() - began
        assert waited_secs < seconds, "what was waited for did not happen"
        # A long wait asks less often, which leaves the processor to the services.
        time.sleep(min(0.03 + waited_secs / 10, 0.25))
    return found


def session_path(session_id, rest=""):
    return f"/v1/sessions/{quote(session_id, safe='')}{rest}"


class Api(httpx.Client):
    """An HTTP client with a key, and with short ways to do what most tests do."""

    def __init__(self, url, key=ADMIN_KEY):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # Plain HTTP needs no certificates, and loading them takes longer than most tests.
        super().__init__(base_url=url, headers=headers, timeout=90, trust_env=False, verify=False)
        self.url = url

    def send(self, request, **options):
        """Follows the redirect from a page's address without an organisation's slug to the one with it."""
        response = super().send(request, **options)
        return super().send(response.next_request, **options) if response.status_code == 307 else response

    def open_link(self, link):
        """Presses the button of a sign-in link's page."""
        form = dict(re.findall(r'name="(\w+)" value="([^"]*)"', self.get(link).text))
        return self.post("/sign-in", data=form, follow_redirects=True)

    def new_org(self, slug, **settings):
        """Creates an organisation, and returns a client whose key has every permission in it."""
        assert self.post("/v1/orgs", json={"slug": slug}).status_code == 201
        assert self.patch(f"/v1/orgs/{slug}", json=settings).status_code == 200
        everything = {"name": "owner", "permissions": list(Permission)}
        return Api(
            self.url, self.post("/v1/keys", json=everything, headers={"X-Runscore-Org": slug}).json()["key"]
        )

    def add_member(self, email, permission_set="read-only", **fields):
        response = self.post("/v1/users", json={"email": email, "permission_set": permission_set, **fields})
        assert response.status_code == 201, response.text
        return response.json()

    def read(self, path, **params):
        """Returns the JSON of a GET, which must succeed."""
        response = self.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def add(self, *events):
        """Sends the events, all of which must be accepted."""
        receipt = self.post("/events", content=lines(*events)).json()
        assert receipt == {"accepted": len(events), "skipped": 0, "errors": []}

    def add_run(self, session_id="s1", **fields):
        """Sends the start and the end of a session."""
        self.add(event("agent_start", 0, session_id, **fields), event("agent_end", 1, session_id, **fields))

    def walk(self, path, name, **params):
        """Returns the rows under `name` from every page of a list."""
        rows = []
        while True:
            page = self.read(path, **params)
            rows += page[name]
            if page["next_cursor"] is None:
                return rows
            params["cursor"] = page["next_cursor"]

    def events(self, **params):
        return self.walk("/v1/events", "events", **{"order": "asc", "limit": 1000, **params})

    def evaluations(self, **params):
        return self.walk("/v1/evaluations", "evaluations", **{"limit": 200, **params})

    def sessions(self, **params):
        return self.walk("/v1/sessions", "sessions", **{"limit": 200, **params})

    def state(self, session_id="s1"):
        return self.read(session_path(session_id))["evaluation_state"]

    def new_key(self, *permissions, **fields):
        response = self.post(
            "/v1/keys", json={"name": uuid.uuid4().hex, "permissions": permissions, **fields}
        )
        assert response.status_code == 201, response.text
        return response.json()

    def jobs(self, **params):
        return self.walk("/v1/evaluation-jobs", "jobs", **params)

    def evaluated(self, count=1, **params):
        """Waits for `count` evaluations, and returns them newest first."""
        eventually(lambda: self.read("/v1/evaluations/aggregate", **params)["total"] >= count, 150)
        found = self.evaluations(**params)
        assert len(found) == count
        return found

    def result(self, session_id="s1"):
        """Waits for the session's one evaluation, and returns it."""
        return self.evaluated(session_id=session_id)[0]

    def export(self, session_id="s1"):
        return self.get(session_path(session_id, "/export"))

    def re_evaluate(self, session_id="s1"):
        return self.post(session_path(session_id, "/re-evaluate"))

    def is_ready(self):
        try:
            return self.get("/ready").status_code == 200
        except httpx.TransportError:
            return False
