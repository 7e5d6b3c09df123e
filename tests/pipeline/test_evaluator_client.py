"""The evaluator's client, where httpx and its aiohttp transport would behave otherwise by themselves."""

import gzip
import ssl
import tracemalloc

import pytest
import trustme
import uvloop

from runscore_contracts.limits import MIB
from runscore_domain.errors import NoReplyError
from runscore_runtime.evaluator_client.client import EvaluatorClient
from tests.support.evaluator import Answer, FakeEvaluator, RawBytes, done


def post(url, times=1):
    """Returns the last reply."""

    async def run():
        async with EvaluatorClient(url, None, 60) as client:
            return [await client.evaluate(b"{}", "key") for _ in range(times)][-1]

    return uvloop.run(run())


def test_a_connection_is_used_again_and_a_cookie_is_not_sent_back(evaluator):
    evaluator.on_post = Answer(done(), headers={"Set-Cookie": "a=b"})
    post(evaluator.url, times=2)
    first, second = evaluator.posts
    assert (second.caller_port, second.headers.get("cookie")) == (first.caller_port, None)


def test_a_proxy_in_the_environment_is_not_used(evaluator, second, monkeypatch):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, second.url)
    monkeypatch.setenv("no_proxy", "")
    post(evaluator.url)
    assert (len(evaluator.posts), second.posts) == (1, [])


def test_a_redirect_with_a_malformed_location_is_a_refusal_like_any_other(evaluator):
    evaluator.on_post = Answer(b"", 302, {"Location": "http://127.0.0.1:port/"})
    assert post(evaluator.url).describe_refusal() == "HTTP 302 from evaluator: redirects are not followed"


def test_a_reason_phrase_need_not_be_utf8(evaluator):
    evaluator.on_post = RawBytes(b"HTTP/1.1 401 Non autoris\xe9\r\nContent-Length: 2\r\n\r\nno")
    assert post(evaluator.url).describe_refusal() == "HTTP 401 from evaluator: no"


def test_a_reply_that_cannot_be_decompressed_is_no_answer(evaluator):
    evaluator.on_post = Answer(b"plain", headers={"Content-Encoding": "gzip"})
    with pytest.raises(NoReplyError, match="cannot be decompressed"):
        post(evaluator.url)


@pytest.mark.parametrize("layers", [1, 2])
def test_a_compressed_reply_is_never_inflated_far_past_the_limit(evaluator, layers):
    body = bytes(100 * MIB)
    for _ in range(layers):
        body = gzip.compress(body)
    evaluator.on_post = Answer(body, headers={"Content-Encoding": ", ".join(["gzip"] * layers)})
    tracemalloc.start()
    try:
        reply = post(evaluator.url)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (reply.is_too_large, peak_bytes < 80 * MIB) == (layers == 1, True)


def test_a_certificate_is_checked_against_ssl_cert_file(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    class Encrypted(FakeEvaluator):
        def get_request(self):
            connection, address = super().get_request()
            return tls.wrap_socket(connection, server_side=True), address

    with Encrypted() as server:
        url = server.url.replace("http", "https")
        with pytest.raises(NoReplyError, match=r"the certificate of 127\.0\.0\.1 is refused"):
            post(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert post(url).status == 200
