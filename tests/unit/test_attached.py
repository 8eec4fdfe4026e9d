"""Whose client is it? Each case changes one fact about a server of `docker run -i` whose input has ended."""

import pytest
from msgspec.structs import replace

from process_triage.judge import attached
from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.judge.gates import Gatekeeper
from process_triage.judge.supervisors import stop_in_place_of_kill
from process_triage.judge.view import View
from process_triage.model.containers import ContainerFacts, container_in
from process_triage.model.outcomes import Consent, Order
from process_triage.model.snapshot import Descriptor, Identity, Machine, Process, Snapshot
from process_triage.options import Budget, Limits
from tests.support.snapshots import shipped_policy

SHIM, SERVER, TWIN_SHIM, TWIN, CLIENT = 10, 11, 20, 21, 30
ID, TWIN_ID = "ab" * 32, "cd" * 32
RUN = "docker run -i --rm shop/notes:1 mcp-server-notes"
CLOSED, OPEN = (Descriptor(0, "pipe", 1, readable=True, far_end=end) for end in ("dead", "live"))
HALF_CLOSED = Descriptor(0, "unix", 1, far_end="live", input_has_ended=True)


def row(pid, ppid, comm, born_s):
    return Process(pid, ppid, pid, pid, comm, "S", 1, born_s, born_s, 0, 0, 0, 0, 0, 0, 0, False, False, False)


def verdict(client=None, born_s=99, client_stdin=CLOSED, stdin=CLOSED, twin_born_s=None, twin_stdin=CLOSED, **facts):
    """The server was born at 100 s. A twin is another container from the same command."""
    rows, identities, containers = [row(1, 0, "systemd", 0)], {}, {}
    for shim, pid, its_id, its_born_s in ((SHIM, SERVER, ID, 100), (TWIN_SHIM, TWIN, TWIN_ID, twin_born_s)):
        if its_born_s is not None:
            rows += [row(shim, 1, "containerd-shim", its_born_s), row(pid, shim, "mcp-server-note", its_born_s)]
            inside = Identity(0, ("mcp-server-notes",), cgroup=f"/docker/{its_id}", is_namespace_init=True)
            identities |= {shim: Identity(0, cgroup="/"), pid: inside}
            known = ContainerFacts(name=f"box{pid}", image="shop/notes:1", attached={pid: "mcp-server-notes"})
            containers[its_id] = replace(known, **facts)
    descriptors = {SERVER: stdin and (stdin,), TWIN: (twin_stdin,), CLIENT: (client_stdin,)}
    if client not in (None, "unseen"):
        rows.append(row(CLIENT, 1, client.split()[0], born_s))
        identities[CLIENT] = Identity(1000, tuple(client.split()))
    machine = Machine("host", "boot", 0, 99, 0)
    snapshot = Snapshot(machine, 0, 1000, 0.5, rows, {}, identities, descriptors, {}, containers=containers)
    view = View(snapshot, shipped_policy())
    asked = [pid for pid in attached.worth_asking_about(view) if attached.was_started_attached(view, pid)]
    clients = dict.fromkeys(asked, {None: (), "unseen": (0,)}.get(client, (CLIENT,)))
    lost = attached.with_lost_clients(View(replace(snapshot, engine_clients=clients), view.policy)).lost_clients
    return "owned" if SERVER not in lost else "doubt" if lost[SERVER] else "lost"


CASES = {
    "no client": ("lost", {}),
    "its stdin is open": ("owned", {"stdin": OPEN}),
    "started detached": ("owned", {"attached": {}}),
    "restarted by its engine": ("owned", {"is_restarted": True}),
    "it publishes a port": ("doubt", {"published_ports": (8080,)}),
    "its client has sent all": ("owned", {"client": RUN}),
    "its client's socket is half closed": ("owned", {"client": RUN, "client_stdin": HALF_CLOSED}),
    "its client named no command": ("owned", {"client": "docker run -i shop/notes:1"}),
    "its client named the image's id": ("owned", {"client": "docker run -i 3f2a9c mcp-server-notes"}),
    "its client's last word is masked": ("owned", {"client": "docker run -i shop/notes:1 [REDACTED]"}),
    "a like client feeds a twin": (
        "lost",
        {"client": RUN, "client_stdin": OPEN, "twin_born_s": 101, "twin_stdin": OPEN},
    ),
    "a like client feeds no other, as when a shell redirected stdin": ("doubt", {"client": RUN, "client_stdin": OPEN}),
    "it was added by exec": ("owned", {"client": "docker exec -i box11 mcp-server-notes", "main_pid": 5}),
    "its container was renamed": ("doubt", {"client": "docker exec -i old mcp-server-notes", "main_pid": 5}),
    "a like client is younger": ("lost", {"client": RUN, "born_s": 101}),
    "a client of another image": ("lost", {"client": "docker run -i postgres psql"}),
    "a client of another command": ("lost", {"client": f"{RUN} --help"}),
    "a like client has an earlier twin": ("doubt", {"client": RUN, "born_s": 9, "twin_born_s": 10}),
    "twins started together": ("owned", {"client": RUN, "born_s": 94, "twin_born_s": 95}),
    "someone follows it by name": ("owned", {"client": "docker logs -f box11", "born_s": 500}),
    "someone follows it by id": ("owned", {"client": "docker attach abab", "born_s": 500}),
    "someone follows another": ("lost", {"client": "docker logs -f db"}),
    "an older program uses the engine": ("doubt", {"client": "python3 ci.py"}),
    "a younger program uses the engine": ("lost", {"client": "python3 ci.py", "born_s": 101}),
    "a remote client": ("doubt", {"client": "unseen"}),
    "a client over ssh": ("doubt", {"client": "docker system dial-stdio", "client_stdin": OPEN}),
    "hidden stdin, and a program uses the engine": ("owned", {"client": "python3 ci.py", "stdin": None}),
    "hidden stdin, and a like client": ("owned", {"client": RUN, "client_stdin": OPEN, "stdin": None}),
}


@pytest.mark.parametrize(("expected", "changes"), CASES.values(), ids=CASES)
def test_a_client_is_lost_only_when_none_could_be_its_own(expected, changes):
    assert verdict(**changes) == expected


def container_with_a_guest(**facts):
    """TWIN was added to SERVER's container, and is the first of a PID namespace too, as a sandbox is."""
    rows = [row(1, 0, "systemd", 0), row(SHIM, 1, "containerd-shim", 1), row(SERVER, SHIM, "nginx", 2)]
    inside = Identity(0, ("job",), cgroup=f"/docker/{ID}", is_namespace_init=True)
    identities = {SHIM: Identity(0, cgroup="/"), SERVER: inside, TWIN: inside}
    known = {ID: ContainerFacts(**{"name": "shop", "main_pid": SERVER, "has_command": True} | facts)}
    rows.append(row(TWIN, SHIM, "backup", 3))
    return Snapshot(Machine("host", "boot", 0, 99, 0), 0, 1000, 0.5, rows, {}, identities, {}, {}, containers=known)


def test_only_the_process_that_the_engine_names_stands_for_the_container():
    view = View(container_with_a_guest(), shipped_policy())
    assert [bool(stop_in_place_of_kill(view, pid, 5)) for pid in (SERVER, TWIN)] == [True, False]
    assert not stop_in_place_of_kill(View(container_with_a_guest(has_command=False), view.policy), SERVER, 5)


@pytest.mark.parametrize("action", ["kill", "stop"])
def test_a_container_is_not_stopped_under_a_pinned_process_that_was_added_to_it(action):
    def check(*pinned):
        view = View(container_with_a_guest(), shipped_policy(pinned=frozenset(pinned)))
        order = Order(candidate_of(Judgement(view).assess_named(SERVER)), action, True, False)
        return Gatekeeper(view, Consent(Limits(), True), Budget(), 1).check(order)

    assert any(f"PID {TWIN}" in warning for warning in check().warnings) and not check().refusal
    assert check(f"boot:3:{TWIN}").refusal.gate == "not_protected"


def test_a_pod_inside_a_docker_container_is_that_containers():
    assert container_in(f"/docker/{ID}/kubepods/besteffort/cri-containerd-{TWIN_ID}.scope") == ("docker", ID)
