"""Stops working on a read once nobody is waiting for it."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send


class StopAbandonedReads:
    """Cancels a GET whose client has gone. Otherwise its query would keep a connection from the next reads."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET":
            await self._app(scope, receive, send)
            return
        is_answered, messages = False, asyncio.Queue[Message](maxsize=8)

        async def send_and_note(message: Message) -> None:
            nonlocal is_answered
            is_answered = message["type"] == "http.response.body" and not message.get("more_body")
            await send(message)

        async def watch(limit: asyncio.Timeout) -> None:
            while (message := await receive())["type"] != "http.disconnect":
                await messages.put(message)
            if not is_answered:
                limit.reschedule(0)

        try:
            async with asyncio.timeout(None) as limit:
                watcher = asyncio.create_task(watch(limit))
                try:
                    await self._app(scope, messages.get, send_and_note)
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not limit.expired():
                raise
