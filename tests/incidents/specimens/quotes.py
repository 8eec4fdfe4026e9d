"""A Starlette application whose handler is synchronous, and so runs in a pool of threads."""

import os

import httpx2
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

rates = httpx2.Client(timeout=None)


def quote(_request):
    return PlainTextResponse(rates.get(os.environ["RATES_URL"]).text)


app = Starlette(routes=[Route("/", quote)])
