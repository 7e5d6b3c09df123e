"""A Postgres that neither answers nor hangs up."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil

from tests.support.api import ADMIN_KEY, Api, event, eventually, lines


@contextmanager
def frozen(server):
    postmaster = psutil.Process(server.process.pid)
    postmaster.suspend()
    processes = [postmaster, *postmaster.children()]
    try:
        signal_all(processes, signal.SIGSTOP)
        yield
    finally:
        signal_all(processes, signal.SIGCONT)


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def test_every_request_is_refused_while_postgres_is_still_frozen_and_all_works_afterwards(
    start, own_postgres
):
    api = start(database_url=own_postgres.url)
    key = api.new_key("events:add")["key"]
    api.add_run()
    api.result()
    assert api.is_ready()

    def ask(request):
        method, path, secret = request
        with Api(api.url, secret) as client:
            response = client.request(
                method, path, content=lines(event("note")) if method == "POST" else None
            )
        return response.status_code, "does not answer" in response.json()["error"]

    requests = [("POST", "/events", secret) for secret in (key, ADMIN_KEY)] * 20
    requests += [("GET", "/v1/sessions", ADMIN_KEY), *[("GET", "/ready", None)] * 3]
    with frozen(own_postgres), ThreadPoolExecutor(len(requests)) as pool:
        answers = list(pool.map(ask, requests))
    assert set(answers) == {(503, True)}

    eventually(api.is_ready)
    api.add_run("after")
    assert api.result("after")["status"] == "done"
