"""An engine that is missing, silent or talks nonsense costs a name and a log, and nothing else.

These engines are stand-ins, as no real one can be made to do that. tests/machine has real ones.
"""

import json
import os
import socket
import threading

import pytest

from process_triage.host import engines
from process_triage.host.engines import docker
from process_triage.model.containers import ContainerAddress
from tests.support import sandbox

ADDRESSES = [ContainerAddress("docker", digit * 64, 0) for digit in "12"]
INSPECTION = {
    "Name": "/db --password=hunter2hunter2",
    "Config": {},
    "State": {},
    "HostConfig": {},
    "NetworkSettings": {},
}


def serve(*answers):
    """One answer for each call. Returns the requests so far."""
    listener, requests = socket.create_server(sandbox.DOCKER_SOCKET, family=socket.AF_UNIX), []

    def answer_each():
        with listener:
            for answer in answers:
                with listener.accept()[0] as line:
                    requests.append(line.recv(4096).decode().split()[1])
                    line.sendall(answer)

    threading.Thread(target=answer_each, daemon=True).start()
    return requests


@pytest.mark.live
def test_a_missing_engine_is_named_as_the_reason():
    facts = engines.describe(ADDRESSES)
    assert {each.unavailable for each in facts.values()} == {f"{sandbox.DOCKER_SOCKET}: No such file or directory"}
    assert "No such file" in engines.read_log(ADDRESSES[0], "").unavailable


@pytest.mark.live
def test_a_silent_engine_is_given_up_on_and_not_asked_again():
    docker.TIMEOUT_S = 0.05
    with socket.create_server(sandbox.DOCKER_SOCKET, family=socket.AF_UNIX) as listener:
        facts = engines.describe(ADDRESSES)
        listener.setblocking(False)
        listener.accept()[0].close()
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert all("did not answer" in each.unavailable for each in facts.values())


@pytest.mark.live
@pytest.mark.parametrize("bad", [b"HTTP/1.0 404 Not Found\r\n\r\nno such", b"HTTP/1.0 200 OK\r\n\r\n[1", b""])
def test_a_bad_answer_costs_only_its_own_container_and_a_name_is_masked(bad):
    serve(bad, b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(INSPECTION).encode())
    first, second = engines.describe(ADDRESSES).values()
    assert first.unavailable and first.name is None
    assert second.name.startswith("db --password=") and "hunter2" not in second.name


@pytest.mark.live
def test_a_log_over_the_cap_keeps_its_newest_lines():
    def log(lines):
        frames = (docker.FRAME.pack(1, len(line)) + line for line in lines)
        return b"HTTP/1.0 200 OK\r\n\r\n" + b"".join(frames)

    long_line = b"2026-03-01T09:15:00.123456789Z " + b"x" * 16000
    requests = serve(log([long_line] * 300), log([b"2026-03-01T09:16:00Z the last\n"]))
    output = engines.read_log(ADDRESSES[0], "its log")
    assert (output.data, output.line_times) == (b"the last\n", (1772356560.0,))
    assert [request.rpartition("=")[2] for request in requests] == ["2000", "200"]


@pytest.mark.live
def test_a_pods_container_is_named_by_its_labels_and_another_users_engine_is_not_run():
    labels = {
        "io.kubernetes.pod.namespace": "shop",
        "io.kubernetes.pod.name": "web-0",
        "io.kubernetes.container.name": "app",
    }
    sandbox.write("bin/crictl", f"#!/bin/sh\necho '{json.dumps({'status': {'labels': labels}})}'\n", 0o755)
    os.environ["PATH"] = str(sandbox.HOME / "bin")
    own, other = (ContainerAddress("kubernetes", digit * 64, os.geteuid() + more) for more, digit in enumerate("12"))
    facts = engines.describe([own, other])
    assert facts[own.id].name == "shop/web-0/app"
    assert os.geteuid() == 0 or facts[other.id].unavailable == "it belongs to another user"
