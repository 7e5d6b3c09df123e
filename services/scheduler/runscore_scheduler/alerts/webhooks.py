"""Delivers alerts to the destinations that the operator has set, signed as Standard Webhooks."""

import asyncio
import html
import json
import logging
from contextlib import suppress
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook as Signer

from runscore_domain.dashboards import Alert
from runscore_runtime.auth.keyring import digest_of
from runscore_runtime.backends import Backends
from runscore_runtime.settings import Settings
from runscore_runtime.waiting import pause
from runscore_store.alerts import writes as alerts
from runscore_store.alerts.writes import Webhook
from runscore_store.database import StoreUnavailableError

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


async def deliver_webhooks(backends: Backends) -> None:
    settings = backends.settings
    if not (urls := destinations(settings)):
        return
    assert settings.alert_webhook_secret
    signer = Signer(settings.alert_webhook_secret.get_secret_value().encode())

    async def deliver(webhook: Webhook) -> None:
        url = urls.get(webhook.destination)
        status = await _post(client, url, signer, webhook) if url else 410
        is_final = status is not None and status < 500 and status not in (408, 429)
        if status is None or status >= 300:
            fate = "given up" if is_final or webhook.expired else "to be tried again"
            log.warning("webhook %s: %s; %s", webhook.id, f"HTTP {status}" if status else "no answer", fate)
        retry_in_secs = (
            None if is_final or webhook.expired else min(2 ** min(webhook.attempts, 20), _LONGEST_RETRY_SECS)
        )
        await alerts.settle_webhook(backends.database, webhook, retry_in_secs)

    async with httpx.AsyncClient(timeout=None) as client:
        while True:
            with suppress(StoreUnavailableError):
                await asyncio.gather(
                    *map(deliver, await alerts.claim_webhooks(backends.database, 2 * _TIMEOUT_SECS))
                )
            await pause(settings.evaluator_poll_idle_secs)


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
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError):
        return None
