"""Clients that come and go hold no connection. What the kernel remembers of them still keeps a server alive."""

import socket

import pytest

from tests.support.processes import homeless_server
from tests.support.samples import in_every_sample
from tests.support.warm_cli import plan

pytestmark = pytest.mark.live
PORT = 8000
SERVE = "while True: listener.accept()[0].close()"


def visit():
    for _ in range(4):  # now and then a stray reset erases the kernel's record of one
        with socket.create_connection(("127.0.0.1", PORT)) as client:
            client.recv(1)


def signs_of_use(candidate):
    return [veto["detail"] for veto in candidate["evidence"]["vetoes"] if veto["name"] == "in_use"]


def test_a_visit_during_the_sample_holds_back_the_kill():
    server = homeless_server(PORT, SERVE)
    in_every_sample(visit)
    candidate = plan().candidate(server)
    assert f"a client used tcp port {PORT} while pt watched" in signs_of_use(candidate)
    assert candidate["recommended_action"] != "kill"


def test_an_earlier_visit_counts_at_any_age():
    server = homeless_server(PORT, SERVE)
    assert plan().candidate(server)["recommended_action"] == "kill"
    visit()
    candidate = plan().candidate(server)
    assert signs_of_use(candidate) == [f"a client used tcp port {PORT} in about the last minute"]
    assert candidate["recommended_action"] == "review"
