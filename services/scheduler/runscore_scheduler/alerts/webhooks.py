"""Delivers alerts to the destinations that the operator has set, signed as Standard Webhooks."""

import asyncio
import html
import json
import logging
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from uuid import UUID, uuid4

import httpx
from standardwebhooks import Webhook as Signer

from runscore_contracts.alerts import Alert, Ending
from runscore_contracts.proxies import proxy_for
from runscore_domain.errors import UnavailableError
from runscore_runtime.auth.keyring import digest_of
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.settings import Settings, webhook_key
from runscore_store.alerts import drills, writes
from runscore_store.alerts.writes import Webhook
from runscore_store.scope import DEFAULT_ORG_ID

log = logging.getLogger(__name__)

_TIMEOUT_SECS = 15
_LONGEST_RETRY_SECS = 600
_HEADINGS = {
    None: "Alert on {}:",
    Ending.RECOVERED: "Recovered on {}. It was:",
    Ending.TOO_LITTLE_DATA: "Too little data to go on checking {}. It was:",
    Ending.TURNED_OFF: "An alert on {} was turned off. It was:",
}


def destinations(settings: Settings) -> dict[bytes, str]:
    urls = settings.alert_webhook_urls.get_secret_value().split(",") if settings.alert_webhook_urls else []
    return {digest_of(url): url for url in urls}


def write_body(public_url: str | None, alert: Alert, ending: Ending | None) -> str:
    words = f"{_HEADINGS[ending].format(alert.dashboard_name)} {alert.message}"
    words += f"\nWhy? {alert.why}" if alert.why and not ending else ""
    kind = {"type": "alert.ended", "reason": ending} if ending else {"type": "alert.started"}
    return _body(public_url, alert.dashboard_id, words, {**kind, "alert": alert.model_dump(mode="json")})


def _body(public_url: str | None, dashboard_id: UUID, words: str, fields: dict[str, object]) -> str:
    """`text` is for Slack, where `<!channel>` in a name would page everyone, and the rest is for programs."""
    link = f"\n{public_url}/dashboards/{dashboard_id}" if public_url else ""
    return json.dumps({"text": html.escape(words, quote=False) + link, "mrkdwn": False, **fields})


@loop("delivering webhooks")
async def deliver(backends: Backends) -> Rounds:
    settings = backends.settings
    if not (urls := destinations(settings)):
        return
    assert settings.alert_webhook_secret
    signer = Signer(webhook_key(settings.alert_webhook_secret))

    async def deliver_one(webhook: Webhook) -> None:
        url = urls.get(webhook.destination)
        status = await _post(clients[url], url, signer, webhook.id, webhook.body) if url else 410
        is_final = status is not None and status < 500 and status not in (408, 429)
        if status is None or status >= 300:
            fate = "given up" if is_final or webhook.expired else "to be tried again"
            log.warning("webhook %s: %s; %s", webhook.id, f"HTTP {status}" if status else "no answer", fate)
        retry_in_secs = (
            None if is_final or webhook.expired else min(2 ** min(webhook.attempts, 20), _LONGEST_RETRY_SECS)
        )
        await writes.settle_webhook(backends.database, webhook, retry_in_secs)

    async def send_test(asked: drills.Asked) -> None:
        words = f"This is a test of the alerts on {asked.dashboard_name}."
        body = _body(settings.public_url, asked.dashboard_id, words, {"type": "alert.test"})
        posts = (_post(client, url, signer, uuid4(), body) for url, client in clients.items())
        await drills.note(backends.database, asked.dashboard_id, await asyncio.gather(*posts))

    async with AsyncExitStack() as closing:
        clients = {url: await closing.enter_async_context(_client(url)) for url in urls.values()}
        while True:
            due = await writes.claim_webhooks(backends.database, 2 * _TIMEOUT_SECS)
            tests = map(send_test, await drills.take(backends.database, DEFAULT_ORG_ID))
            for outcome in await asyncio.gather(*map(deliver_one, due), *tests, return_exceptions=True):
                if outcome:
                    raise outcome
            yield settings.evaluator_poll_idle_secs


def _client(url: str) -> httpx.AsyncClient:
    try:
        return httpx.AsyncClient(timeout=None, transport=httpx.AsyncHTTPTransport(proxy=proxy_for(url)))
    except (ValueError, httpx.InvalidURL):
        # The text is left out: it quotes the proxy's URL, and so its password.
        fix = "Give ALL_PROXY, HTTPS_PROXY and HTTP_PROXY as http://, https:// or socks5:// URLs."
        raise UnavailableError("the proxy in the environment cannot be used", fix) from None


async def _post(
    client: httpx.AsyncClient, url: str, signer: Signer, webhook_id: UUID, body: str
) -> int | None:
    now = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": str(webhook_id),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(str(webhook_id), now, body),
    }
    try:
        async with (
            asyncio.timeout(_TIMEOUT_SECS),
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            return response.status_code
    except Exception:
        # A SOCKS proxy's failures are not httpx's own, and none must leave the webhook without its next attempt.
        return None
