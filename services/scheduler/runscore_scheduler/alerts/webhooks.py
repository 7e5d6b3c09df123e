"""Delivers alerts to the destinations that the operator has set, signed as Standard Webhooks."""

import asyncio
import html
import json
import logging
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook as Signer

from runscore_contracts.alerts import Alert
from runscore_contracts.proxies import proxy_for
from runscore_domain.errors import UnavailableError
from runscore_runtime.auth.keyring import digest_of
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.settings import Settings
from runscore_store.alerts import writes
from runscore_store.alerts.writes import Webhook

log = logging.getLogger(__name__)

_TIMEOUT_SECS = 15
_LONGEST_RETRY_SECS = 600


def destinations(settings: Settings) -> dict[bytes, str]:
    urls = settings.alert_webhook_urls.get_secret_value().split(",") if settings.alert_webhook_urls else []
    return {digest_of(url): url for url in urls}


def write_body(public_url: str | None, alert: Alert, started: bool) -> str:
    """`text` is for Slack, where `<!channel>` in a name would page everyone, and the rest is for programs."""
    heading = (
        f"Alert on {alert.dashboard_name}:" if started else f"Resolved on {alert.dashboard_name}. It was:"
    )
    words = f"{heading} {alert.message}"
    link = f"\n{public_url}/dashboards/{alert.dashboard_id}" if public_url else ""
    body = {"text": html.escape(words, quote=False) + link, "mrkdwn": False}
    return json.dumps(
        {
            **body,
            "type": "alert.started" if started else "alert.ended",
            "alert": alert.model_dump(mode="json"),
        }
    )


@loop("delivering webhooks")
async def deliver(backends: Backends) -> Rounds:
    settings = backends.settings
    if not (urls := destinations(settings)):
        return
    assert settings.alert_webhook_secret
    signer = Signer(settings.alert_webhook_secret.get_secret_value().encode())

    async def deliver_one(webhook: Webhook) -> None:
        url = urls.get(webhook.destination)
        status = await _post(clients[url], url, signer, webhook) if url else 410
        is_final = status is not None and status < 500 and status not in (408, 429)
        if status is None or status >= 300:
            fate = "given up" if is_final or webhook.expired else "to be tried again"
            log.warning("webhook %s: %s; %s", webhook.id, f"HTTP {status}" if status else "no answer", fate)
        retry_in_secs = (
            None if is_final or webhook.expired else min(2 ** min(webhook.attempts, 20), _LONGEST_RETRY_SECS)
        )
        await writes.settle_webhook(backends.database, webhook, retry_in_secs)

    async with AsyncExitStack() as closing:
        clients = {url: await closing.enter_async_context(_client(url)) for url in urls.values()}
        while True:
            due = await writes.claim_webhooks(backends.database, 2 * _TIMEOUT_SECS)
            for outcome in await asyncio.gather(*map(deliver_one, due), return_exceptions=True):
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


async def _post(client: httpx.AsyncClient, url: str, signer: Signer, webhook: Webhook) -> int | None:
    now = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": str(webhook.id),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signer.sign(str(webhook.id), now, webhook.body),
    }
    try:
        async with (
            asyncio.timeout(_TIMEOUT_SECS),
            client.stream("POST", url, content=webhook.body, headers=headers) as response,
        ):
            return response.status_code
    except Exception:
        # A SOCKS proxy's failures are not httpx's own, and none must leave the webhook without its next attempt.
        return None
