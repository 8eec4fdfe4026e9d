"""The SDK's real client, talking to the installed `pt mcp` over stdio, for tests that are not async."""

import contextlib
import json
import os
import subprocess

import anyio
import jsonschema
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client
from mcp.shared.message import SessionMessage
from mcp.types import ElicitResult, jsonrpc_message_adapter

from tests.support import cli, sandbox, warm_cli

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


@contextlib.asynccontextmanager
async def _pipes_of(server):
    """The SDK's stdio transport must start the server itself. This one takes a server that runs."""
    to_client, from_server = anyio.create_memory_object_stream()
    to_server, from_client = anyio.create_memory_object_stream()

    async def read():
        with to_client, contextlib.suppress(anyio.BrokenResourceError):
            while line := await anyio.to_thread.run_sync(server.stdout.readline):
                await to_client.send(SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False)))

    async def write():
        with from_client, server.stdin:
            async for each in from_client:
                server.stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                server.stdin.flush()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(read)
        tasks.start_soon(write)
        with from_server, to_server:
            yield from_server, to_server
    server.wait()


def _transport(flags, log, warm):
    if warm:
        return _pipes_of(warm_cli.start("mcp", *flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log))
    server = StdioServerParameters(command=cli.PT, args=["mcp", *map(str, flags)], env=dict(os.environ))
    return stdio_client(server, errlog=log)


@contextlib.contextmanager
def connect(*flags, mode="auto", user=None, warm=False):
    """Without a `user`, the client declares that it cannot ask questions. `warm` starts pt as `warm_cli` does."""
    sandbox.require_inside()
    log_path = sandbox.HOME / "mcp-server.log"
    with log_path.open("w") as log, start_blocking_portal() as portal:
        client = Client(_transport(flags, log, warm), mode=mode, elicitation_callback=user)
        connected = portal.wrap_async_context_manager(client)
        connected.__enter__()
        try:
            yield Connection(portal, client)
        finally:
            connected.__exit__(None, None, None)  # told of a failed assertion, it would bury it in exception groups
    assert "Traceback" not in log_path.read_text(), log_path.read_text()
