"""What a program needs around it before it starts, and what makes it deliver once `pt` has looked."""

import contextlib
import functools
import os
import signal
import socket
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.zoo.stage import PATIENCE_S

REQUEST = b"GET / HTTP/1.0\r\n\r\n"
MESSAGE = "result of an upstream step\n"


class Cue(NamedTuple):
    prepare: Callable = lambda around: None
    give: Callable = lambda around, pid: None


def _collect_heartbeats(around):
    stream, datagrams = socket.create_server(("127.0.0.1", around.port)), socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(("127.0.0.1", around.port))

    def answer():
        with stream.accept()[0] as client, contextlib.suppress(ConnectionError):
            around.messages_heard += bool(client.recv(4096))
            client.sendall(b"HTTP/1.0 204 No Content\r\n\r\n")

    def receive():
        around.messages_heard += bool(datagrams.recv(4096))

    around.on_readable(stream, answer)
    around.on_readable(datagrams, receive)


def _run_broker(around):
    broker = socket.create_server(("127.0.0.1", around.port))
    around.on_readable(broker, lambda: around.subscribers.append(broker.accept()[0]))


def _publish(around, _pid):
    around.attend_until(lambda: around.subscribers, PATIENCE_S)
    for subscriber in around.subscribers:
        subscriber.sendall(MESSAGE.encode())


def _ask(around, family=socket.AF_INET, kind=socket.SOCK_STREAM):
    """Sends the scene's server one request, and returns the start of its answer."""
    with socket.socket(family, kind) as client:
        client.settimeout(PATIENCE_S)
        client.connect(str(around.folder / "app.sock") if family == socket.AF_UNIX else ("127.0.0.1", around.port))
        client.sendall(REQUEST)
        return client.recv(4096)


def fetch_page(around):
    """Reads the whole answer, as a real client does: closing sooner would reset the connection."""
    with socket.create_connection(("127.0.0.1", around.port), PATIENCE_S) as client, client.makefile("rb") as answer:
        client.sendall(REQUEST)
        return answer.read()


def _request(around, _pid, **how):
    around.messages_heard += bool(_ask(around, **how))


def _request_page(around, _pid):
    around.messages_heard += fetch_page(around).startswith(b"HTTP/1.0 200")


def _write_to_fifo(around, _pid):
    with open(os.open(around.folder / "queue", os.O_WRONLY | os.O_NONBLOCK), "w") as queue:
        queue.write(MESSAGE)


def _edit(around, _pid):
    with open(around.folder / "src/page.txt", "a") as page:
        page.write(MESSAGE)


def _drop_file(around, _pid):
    Path(around.write("order.txt", MESSAGE)).rename(around.folder / "inbox/order.txt")


def _request_on_stdin(around, _pid):
    if around.send_input:
        around.send_input('{"method": "ping"}\n')


def _signal(number):
    return Cue(give=lambda _around, pid: os.kill(pid, number))


CUES = {
    "none": Cue(),
    "timer": Cue(),
    "collector": Cue(_collect_heartbeats),
    "broker": Cue(_run_broker, _publish),
    "tcp request": Cue(give=_request),
    "udp request": Cue(give=functools.partial(_request, kind=socket.SOCK_DGRAM)),
    "unix request": Cue(give=functools.partial(_request, family=socket.AF_UNIX)),
    "page request": Cue(give=_request_page),
    "stdin request": Cue(give=_request_on_stdin),
    "fifo": Cue(lambda around: os.mkfifo(around.folder / "queue"), _write_to_fifo),
    "edit": Cue(lambda around: around.write("src/page.txt", "first line\n"), _edit),
    "dropped file": Cue(lambda around: (around.folder / "inbox").mkdir(), _drop_file),
    "stop file": Cue(give=lambda around, _pid: around.write("enough", "")),
    **{name: _signal(signal.Signals[name]) for name in ("SIGUSR1", "SIGUSR2", "SIGHUP", "SIGTERM")},
}
