"""An evaluator that only waits, for the seconds in its path."""

import asyncio

REPLY = b'{"status":"done","scores":{"helpfulness":0.85,"factuality":0.5,"safety":1,"tool_use":0.25}}'


async def app(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    is_call = scope["method"] == "POST"
    if is_call and (seconds := float(scope["path"].split("/")[1])):
        await asyncio.sleep(seconds)
    body = REPLY if is_call else b"{}"
    await send(
        {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]}
    )
    await send({"type": "http.response.body", "body": body})
