"""The SDK's real client, talking to the installed `pt mcp` over stdio, for tests that are not async."""

import contextlib
import json
import os

import jsonschema
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client
from mcp.types import ElicitResult

from tests.support import cli, sandbox

MODES = ("auto", "legacy")


class Connection:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}

    def result(self, tool, **arguments):
        return self.portal.call(self.client.call_tool, tool, arguments)

    def call(self, tool, *, fails_with=None, **arguments):
        """The reply, held to the tool's schema and to the command's. `fails_with` is the error code it must have."""
        result = self.result(tool, **arguments)
        reply = result.structured_content
        assert reply is not None, result.content
        assert reply.get("error", {}).get("code") == fails_with, reply
        assert result.is_error == bool(fails_with)
        assert json.loads(result.content[0].text) == reply
        jsonschema.Draft202012Validator(self.tools[tool].output_schema).validate(reply)
        cli.validate(reply, reply["command"])
        return reply


class User:
    """Answers each question with the next of `answers`: True, False, "decline", "cancel", or a function of nothing."""

    def __init__(self, *answers):
        self.answers, self.questions = list(answers), []

    async def __call__(self, _context, request):
        self.questions.append(request.message)
        answer = self.answers.pop(0)
        answer = answer() if callable(answer) else answer
        if isinstance(answer, bool):
            return ElicitResult(action="accept", content={"confirm": answer})
        return ElicitResult(action=answer)


@contextlib.contextmanager
def connect(*flags, mode="auto", user=None):
    """Without a `user`, the client declares that it cannot ask questions."""
    sandbox.require_inside()
    server = StdioServerParameters(command=cli.PT, args=["mcp", *map(str, flags)], env=dict(os.environ))
    log_path = sandbox.HOME / "mcp-server.log"
    with log_path.open("w") as log, start_blocking_portal() as portal:
        client = Client(stdio_client(server, errlog=log), mode=mode, elicitation_callback=user)
        connected = portal.wrap_async_context_manager(client)
        connected.__enter__()
        try:
            yield Connection(portal, client)
        finally:
            connected.__exit__(None, None, None)  # told of a failed assertion, it would bury it in exception groups
    assert "Traceback" not in log_path.read_text(), log_path.read_text()
