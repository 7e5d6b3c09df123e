"""Delivers alerts to the destinations that the operator and the organisations have set, signed as Standard Webhooks."""

import asyncio
import html
import json
import logging
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID, uuid4

import httpx
from standardwebhooks import Webhook as Signer

from runscore_contracts.alerts import Alert, Ending
from runscore_contracts.proxies import proxy_url_for
from runscore_domain.errors import UnavailableError
from runscore_runtime import sealing
from runscore_runtime.auth.keyring import secret_digest
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.settings import Settings, webhook_key
from runscore_store.database.scope import DEFAULT_ORG_ID, Scope
from runscore_store.records.alerts import destinations, writes
from runscore_store.records.alerts import sample_alerts as drills
from runscore_store.records.alerts.writes import QueuedPost

log = logging.getLogger(__name__)

_TIMEOUT_SECS = 15
_LONGEST_RETRY_SECS = 600
_HEADINGS = {
    None: "Alert on {}:",
    Ending.RECOVERED: "Recovered on {}. It was:",
    Ending.TOO_LITTLE_DATA: "Too little data to go on checking {}. It was:",
    Ending.TURNED_OFF: "An alert on {} was turned off. It was:",
}


class _Destination(NamedTuple):
    url: str
    signer: Signer


def _env_destinations(settings: Settings, org_id: int) -> dict[bytes, _Destination]:
    if not (org_id == DEFAULT_ORG_ID and settings.alert_webhook_urls and settings.alert_webhook_secret):
        return {}
    signer = Signer(webhook_key(settings.alert_webhook_secret))
    urls = settings.alert_webhook_urls.get_secret_value().split(",")
    return {secret_digest(url): _Destination(url, signer) for url in urls}


async def load_destination_ids(backends: Backends, scope: Scope) -> list[bytes]:
    own = await destinations.load_destinations(backends.database, scope)
    return [*_env_destinations(backends.settings, scope.org_id), *(row.id.bytes for row in own)]


async def _load_destinations(backends: Backends, org_id: int) -> dict[bytes, _Destination]:
    found = _env_destinations(backends.settings, org_id)
    for row in await destinations.load_destinations(backends.database, Scope(org_id)):
        owner = sealing.webhook_owner(org_id, row.id)
        url, secret = json.loads(sealing.unseal(backends.settings, owner, row.sealed))
        found[row.id.bytes] = _Destination(url, Signer(secret))
    return found


def org_home_url(settings: Settings, slug: str) -> str | None:
    return settings.public_url and f"{settings.public_url}/{slug}"


def alert_post_body(home: str | None, alert: Alert, ending: Ending | None) -> str:
    words = f"{_HEADINGS[ending].format(alert.dashboard_name)} {alert.message}"
    words += f"\nWhy? {alert.why}" if alert.why and not ending else ""
    kind = {"type": "alert.ended", "reason": ending} if ending else {"type": "alert.started"}
    return _json_body(home, alert.dashboard_id, words, {**kind, "alert": alert.model_dump(mode="json")})


def _json_body(home: str | None, dashboard_id: UUID, words: str, fields: dict[str, object]) -> str:
    """`text` is for Slack, where `<!channel>` in a name would page everyone, and the rest is for programs."""
    link = f"\n{home}/dashboards/{dashboard_id}" if home else ""
    return json.dumps({"text": html.escape(words, quote=False) + link, "mrkdwn": False, **fields})


@loop("delivering webhooks")
async def deliver_webhooks(backends: Backends) -> Rounds:
    settings = backends.settings
    environments = _env_destinations(settings, DEFAULT_ORG_ID)
    env_org_id = DEFAULT_ORG_ID if environments else None
    for destination in environments.values():
        # A proxy that cannot be used shows now, and not with the first alert.
        await _new_http_client(destination.url).aclose()

    async def deliver_queued_post(webhook: QueuedPost) -> None:
        if not (to := environments.get(webhook.destination)):
            to = (await _load_destinations(backends, webhook.org_id)).get(webhook.destination)
        status = await _post_for_status(to, webhook.id, webhook.body) if to else 410
        is_final = status is not None and status < 500 and status not in (408, 429)
        if status is None or status >= 300:
            fate = "given up" if is_final or webhook.expired else "to be tried again"
            log.warning("webhook %s: %s; %s", webhook.id, f"HTTP {status}" if status else "no answer", fate)
        backoff_secs = settings.scaled(min(2 ** min(webhook.attempts, 20), _LONGEST_RETRY_SECS))
        retry_in_secs = None if is_final or webhook.expired else backoff_secs
        await writes.delete_or_reschedule_post(backends.database, webhook, retry_in_secs)

    async def send_sample_alert(asked: drills.SampleAlertRequest) -> None:
        words = f"This is a test of the alerts on {asked.dashboard_name}."
        home = org_home_url(settings, asked.slug)
        body = _json_body(home, asked.dashboard_id, words, {"type": "alert.test"})
        by_id = await _load_destinations(backends, asked.org_id)
        statuses = await asyncio.gather(*(_post_for_status(to, uuid4(), body) for to in by_id.values()))
        await drills.record_sample_alert_statuses(backends.database, asked.dashboard_id, statuses)

    # Each post is a task of its own, so that a destination which hangs holds up no other.
    sending: set[asyncio.Task[None]] = set()
    try:
        while True:
            due = await writes.claim_due_posts(backends.database, 2 * _TIMEOUT_SECS)
            tests = await drills.claim_sample_alert_requests(backends.database, env_org_id)
            posts = [*map(deliver_queued_post, due), *map(send_sample_alert, tests)]
            sending |= set(map(asyncio.create_task, posts))
            if sending:
                sent, sending = await asyncio.wait(sending, timeout=settings.evaluator_poll_idle_secs)
                await asyncio.gather(*sent)
            yield settings.evaluator_poll_idle_secs
    finally:
        for task in sending:
            task.cancel()


def _new_http_client(url: str) -> httpx.AsyncClient:
    try:
        return httpx.AsyncClient(timeout=None, transport=httpx.AsyncHTTPTransport(proxy=proxy_url_for(url)))
    except (ValueError, httpx.InvalidURL):
        # The text is left out: it quotes the proxy's URL, and so its password.
        fix = "Give ALL_PROXY, HTTPS_PROXY and HTTP_PROXY as http://, https:// or socks5:// URLs."
        raise UnavailableError("the proxy in the environment cannot be used", fix) from None


async def _post_for_status(to: _Destination, webhook_id: UUID, body: str) -> int | None:
    now = datetime.now(UTC)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": str(webhook_id),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": to.signer.sign(str(webhook_id), now, body),
    }
    try:
        async with (
            asyncio.timeout(_TIMEOUT_SECS),
            _new_http_client(to.url) as client,
            client.stream("POST", to.url, content=body, headers=headers) as response,
        ):
            return response.status_code
    except Exception:
        # A SOCKS proxy's failures are not httpx's own, and none must leave the webhook without its next attempt.
        return None
