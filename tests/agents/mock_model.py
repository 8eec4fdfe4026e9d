"""A model on loopback that asks an agent for scripted tool calls, in Anthropic's, OpenAI's or Google's dialect."""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import sandbox

LAST_WORDS = "All is started."


@dataclass(frozen=True)
class ToolCall:
    tool: str
    arguments: dict


class MockModel:
    """Answers a request that holds N tool results with call N, and with LAST_WORDS when there is none left.

    To stage a model that hangs or refuses, override `answer`.
    """

    def __init__(self, calls, *, keeps_alive=False):
        sandbox.require_inside()
        self.calls, self.keeps_alive = calls, keeps_alive
        self.requests = []
        self.finished = threading.Event()
        self.may_finish = threading.Event()  # cleared, it keeps a headless agent alive after its last call
        self.may_finish.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def answer(self, path, request):
        """Returns the status and either a list of events to stream or one JSON object."""
        dialect = next((dialect for ending, dialect in DIALECTS.items() if path.endswith(ending)), None)
        if dialect is None:
            return 404, {"error": {"message": f"the mock has no {path}"}}
        self.requests.append(request)
        count_results, events = dialect
        step = count_results(request)
        if not self.calls or f'"{self.calls[0].tool}"' not in json.dumps(request.get("tools")):
            return 200, events(step, None)  # an aside, such as a request for the session's title
        if step < len(self.calls):
            return 200, events(step, self.calls[step])
        self.finished.set()
        self.may_finish.wait()
        return 200, events(step, None)


class _Handler(BaseHTTPRequestHandler):
    @property
    def protocol_version(self):
        return "HTTP/1.1" if self.server.model.keeps_alive else "HTTP/1.0"

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, reply = self.server.model.answer(self.path.partition("?")[0], request)
        is_stream = isinstance(reply, list)
        body = "".join(map(_server_sent_event, reply)) if is_stream else json.dumps(reply)
        with contextlib.suppress(ConnectionError):  # the agent was ended meanwhile
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
            self.send_header("Content-Length", str(len(body.encode())))
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _server_sent_event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _anthropic_results(request):
    contents = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
    return sum(block["type"] == "tool_result" for content in contents for block in content)


def _anthropic_events(step, call):
    if call:
        block = {"type": "tool_use", "id": f"toolu_{step}", "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{step}", "type": "message", "role": "assistant", "model": "mock", "content": []}
    return [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai_results(request):
    return sum(item.get("type") == "function_call_output" for item in request["input"])


def _openai_events(step, call):
    if call:
        arguments = json.dumps(call.arguments)
        item = {"type": "function_call", "call_id": f"call_{step}", "name": call.tool, "arguments": arguments}
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}
    return [
        {"type": "response.created", "response": {"id": f"resp_{step}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{step}"}},
    ]


def _google_results(request):
    return sum("functionResponse" in part for content in request["contents"] for part in content["parts"])


def _google_events(_step, call):
    part = {"functionCall": {"name": call.tool, "args": call.arguments}} if call else {"text": LAST_WORDS}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


DIALECTS = {
    "/v1/messages": (_anthropic_results, _anthropic_events),
    "/v1/responses": (_openai_results, _openai_events),
    ":streamGenerateContent": (_google_results, _google_events),
}
