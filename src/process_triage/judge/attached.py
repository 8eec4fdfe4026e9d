"""Finds the processes of `docker run -i` and `docker exec -i` that have outlived their client.

Such a process is a child of the engine's shim, which goes on reading its output, so no parent or pipe shows the loss.
It takes three facts: the engine started it for a client, its stdin has been closed, and no client of the engine is left
that could be its own.
"""

from msgspec.structs import replace

from process_triage.judge import containers, families
from process_triage.judge.signs import Sign
from process_triage.judge.view import View
from process_triage.model.snapshot import Descriptor
from process_triage.redact import MASK

FOLLOWING_VERBS = frozenset(("attach", "start", "logs", "wait"))
# These pass other commands on, or start containers that their arguments do not name.
RELAYING_VERBS = frozenset(("compose", "dial-stdio"))
STARTED_TOGETHER_S = 10.0


def worth_asking_about(view: View) -> list[int]:
    """The entries whose stdin has been closed, or cannot be seen."""
    entries = (
        pid for pid in containers.under_shims(view) if containers.is_entry(view, pid) and _may_take_input(view, pid)
    )
    return [pid for pid in entries if not view.can_see(pid) or _has_no_input(view, pid)]


def _may_take_input(view: View, pid: int) -> bool:
    """Through a pipe. Podman is slow to ask, and its conmon's arguments tell."""
    shim = view.table[view.table[pid].ppid]
    is_without = shim.comm == "conmon" and "-i" not in (view.identity(shim.pid).argv or ("-i",))
    return not view.table[pid].tty and not is_without


def _has_no_input(view: View, pid: int) -> bool:
    stdin = view.stdio(pid, 0)
    return stdin is not None and stdin.kind in ("pipe", "unix") and (stdin.far_end == "dead" or stdin.input_has_ended)


def was_started_attached(view: View, pid: int) -> bool:
    facts, is_main = view.container_facts(pid), containers.is_main(view, pid)
    is_podman_exec = not is_main and "--exec-attach" in (view.identity(view.table[pid].ppid).argv or ())
    return (pid in facts.attached or is_podman_exec) and not (is_main and facts.is_restarted)


def with_lost_clients(view: View) -> View:
    """A view in which such a process has no owner, and its lines to the shim are as dead as they are useless."""
    asked = sorted(view.snapshot.engine_clients.keys() & view.table.keys(), key=view.seniority)
    lost = {pid: doubts for pid in asked if (doubts := _doubts(view, pid, asked)) is not None}
    if not lost:
        return view
    descriptors, details = dict(view.snapshot.descriptors), dict(view.snapshot.details)
    for top in lost:
        lines = {end.inode for fd in (1, 2) if (end := view.stdio(top, fd)) and end.kind in ("pipe", "unix")}
        for pid in filter(view.can_see, view.tree(top)):
            descriptors[pid] = tuple(_cut(end) if end.inode in lines else end for end in view.descriptors(pid))
        if top in details:  # its namespaces are the container's, which `_others_needs` weighs
            details[top] = replace(details[top], holds_for_others=())
    return View(replace(view.snapshot, descriptors=descriptors, details=details), view.policy, view.rows, lost)


def _cut(end: Descriptor) -> Descriptor:
    return replace(end, far_end="dead") if end.kind in ("pipe", "unix") else end


def _doubts(view: View, pid: int, asked: list[int]) -> tuple[Sign, ...] | None:
    """What speaks against ending it. None if its client is, or may well be, still there."""
    clients = view.snapshot.engine_clients[pid]
    if clients and view.table[view.table[pid].ppid].comm == "conmon":  # which serves this process alone
        return None
    doubtful, still_feeding = [], []
    for client in clients:
        if client not in view.table or view.table[client].comm != "docker" or _relays(view, client):
            if client in view.table and view.seniority(client) > view.seniority(pid):
                continue
            if not view.can_see(pid):
                return None
            doubtful.append(client)
        elif _follows(view, client, pid):
            return None
        elif not _could_have_started(view, client, pid):
            continue
        elif _has_input(view, client) and _has_no_input(view, pid):
            still_feeding.append(client)
        elif _started_next(view, client, pid, asked):
            return None
        else:
            doubtful.append(client)
    # Such a client is another's, if there is one to feed. Else a shell may have replaced this one's stdin.
    doubtful += still_feeding if len(still_feeding) > _fed_twins(view, pid) else ()
    names = (view.describe(client) if client else "a process that pt cannot see" for client in doubtful[:1])
    doubts = (Sign("possible_visit", pid, f"{who} is connected to its engine, and may be its client") for who in names)
    return (*doubts, *_others_needs(view, pid))


def _has_input(view: View, pid: int) -> bool:
    stdin = view.stdio(pid, 0)
    return bool(stdin and stdin.kind in ("pipe", "unix") and stdin.far_end) and not _has_no_input(view, pid)


def _fed_twins(view: View, pid: int) -> int:
    argv = view.identity(pid).argv
    return sum(view.identity(each).argv == argv and _has_input(view, each) for each in containers.under_shims(view))


def _words(view: View, client: int) -> tuple[str, ...]:
    return (view.identity(client).argv or ())[1:]


def _relays(view: View, client: int) -> bool:
    words = _words(view, client)
    return not words or view.identity(client).argv_is_cut or bool(RELAYING_VERBS.intersection(words[:4]))


def _names_its_container(view: View, client: int, pid: int) -> bool:
    its = containers.container_of(view, pid)
    return (
        its is None
        or its.name is None
        or any(word == its.name or its.id.startswith(word or "-") for word in _words(view, client))
    )


def _follows(view: View, client: int, pid: int) -> bool:
    """It reads the container's output, or waits for its end, whenever it began to."""
    does_follow = containers.is_main(view, pid) and not FOLLOWING_VERBS.isdisjoint(_words(view, client))
    return does_follow and _names_its_container(view, client, pid)


def _could_have_started(view: View, client: int, pid: int) -> bool:
    if view.seniority(client) > view.seniority(pid):
        return False
    words = _words(view, client)
    facts = view.container_facts(pid)
    last_word = facts.attached.get(pid, "")
    has_its_command = words[-1].endswith(last_word) or MASK in words[-1] + last_word
    if not containers.is_main(view, pid):
        return "exec" in words and has_its_command  # its container may have been renamed since
    image, named = _plain_name(facts.image or ""), [_plain_name(word) for word in words]
    if not image or any(map(_may_be_an_id, (image, *named))):
        return "run" in words
    return "run" in words and (named[-1] == image or (has_its_command and image in named))


def _may_be_an_id(word: str) -> bool:
    return word == "sha256" or (len(word) >= 4 and not word.strip("0123456789abcdef") and not word.isdigit())


def _plain_name(image: str) -> str:
    return image.rpartition("/")[2].partition("@")[0].partition(":")[0]


def _started_next(view: View, client: int, pid: int, asked: list[int]) -> bool:
    """A client starts one process: the first that fits, or one that came about as soon."""
    named = (each for each in asked if containers.is_main(view, each) or _names_its_container(view, client, each))
    fitting = [each for each in named if _could_have_started(view, client, each)]
    return pid in fitting and view.age_s(fitting[0]) - view.age_s(pid) <= STARTED_TOGETHER_S


def _others_needs(view: View, pid: int) -> list[Sign]:
    """A container ends with its main process, and may be kept up for its files, its ports or `exec`."""
    if not containers.is_main(view, pid):
        return []
    if guests := containers.guests_of(view, pid):
        return [Sign("client", pid, f"{view.describe(guests[0])} was started in its container")]
    real = families.real_program(view, families.family_below(view, pid, "gone"))
    if view.program(real).role != "stdio_server" or containers.published_ports(view, pid):
        return [Sign("held_for_others", pid, "its container would stop with it, and may have other uses")]
    return []
