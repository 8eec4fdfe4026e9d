"""Clients that come and go hold no connection. What the kernel remembers of them still keeps a server alive."""

import socket

import pytest

from tests.support.cli import plan
from tests.support.processes import PIPES, homeless_server, python, read_line, start

pytestmark = pytest.mark.live
PORT = 8000
SERVE = "while True: listener.accept()[0].close()"
POLLER = f"""
    print()
    while True:
        with socket.create_connection(('127.0.0.1', {PORT})) as client: client.recv(1)
        time.sleep(0.05)
"""


def signs_of_use(candidate):
    return [veto["detail"] for veto in candidate["evidence"]["vetoes"] if veto["name"] == "in_use"]


def test_a_visit_during_the_sample_holds_back_the_kill():
    server = homeless_server(PORT, SERVE)
    read_line(start(python(POLLER), **PIPES).stdout)
    candidate = plan("--sample", "1").candidate(server)
    assert f"a client used tcp port {PORT} while pt watched" in signs_of_use(candidate)
    assert candidate["recommended_action"] != "kill"


def test_an_earlier_visit_counts_at_any_age():
    server = homeless_server(PORT, SERVE)
    assert plan().candidate(server)["recommended_action"] == "kill"
    for _ in range(4):  # now and then a stray reset erases the kernel's record of one
        with socket.create_connection(("127.0.0.1", PORT)) as client:
            client.recv(1)
    candidate = plan().candidate(server)
    assert signs_of_use(candidate) == [f"a client used tcp port {PORT} in about the last minute"]
    assert candidate["recommended_action"] == "review"
