"""An ASGI application. One route blocks the event loop, and others keep their clients waiting by design."""

import asyncio
import urllib.request


async def app(scope, _receive, send):
    if scope["path"] == "/upstream":
        urllib.request.urlopen(scope["query_string"].decode()).read()
    elif scope["path"] == "/poll":
        await asyncio.sleep(float(scope["query_string"]))
    await send({"type": "http.response.start", "status": 200})
    while scope["path"] == "/events":
        await send({"type": "http.response.body", "body": b": ping\n\n", "more_body": True})
        await asyncio.sleep(3)
    await send({"type": "http.response.body", "body": b"ok"})
