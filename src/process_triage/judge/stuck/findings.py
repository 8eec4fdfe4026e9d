"""What is stuck on a whole host: which processes are worth a diagnosis, and one finding for each root cause."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from process_triage.judge.stuck.drafts import Draft
from process_triage.judge.stuck.misbehaviour import a_person_is_there
from process_triage.judge.stuck.waits import endless_waits
from process_triage.judge.view import View
from process_triage.model.introspection import SEVERITIES

MOST_DIAGNOSED = 1000


def worth_a_diagnosis(view: View) -> list[int]:
    """Everyone but pt's own line and kernel threads. Where they are too many, those with the most ties come first."""
    rows = [
        row
        for row in view.snapshot.processes
        if not row.is_kernel_thread and not row.is_zombie and row.pid not in view.observer_line
    ]

    def rank(pid: int) -> tuple[bool, bool, bool]:
        process, is_tied = view.table[pid], pid in view.snapshot.lock_waits or pid in view.children
        has_sockets = any(one.kind in ("tcp", "udp") or one.listening for one in view.descriptors(pid))
        return process.state == "S" and not has_sockets, not is_tied and process.threads == 1, not view.can_see(pid)

    return sorted((row.pid for row in rows), key=rank)


def is_a_finding(draft: Draft) -> bool:
    """A person's own prompt, pager or suspended job is none."""
    if not (draft.is_at_least("medium") or draft.is_suspect) or draft.state == "zombie":
        return False
    *_, origin = (link for link in draft.links() if link.state == draft.state)
    is_by_choice = origin.state in ("waiting_for_input", "stopped") and not origin.seen.listens
    return not (is_by_choice and a_person_is_there(origin.seen.view, origin.pid))


def _root(draft: Draft) -> int:
    """Every member of a cycle of file locks has the same."""
    *_, last = draft.links()
    if last.state != "deadlocked":
        return last.pid
    endless, pid, path = endless_waits(draft.seen.view), last.pid, list[int]()
    while pid in endless and pid not in path:
        path.append(pid)
        pid = endless[pid]
    return min(path[path.index(pid) :]) if pid in path else pid


def by_root_cause(drafts: Sequence[Draft], wanted: Collection[int]) -> list[tuple[Draft, list[Draft]]]:
    """For each cause, the draft that speaks for it, and the others that it holds up. `wanted` ones speak first."""
    masters = {link.pid: draft.pid for draft in drafts for link in _workers_like_its_own(draft, drafts)}
    by_pid = {draft.pid: draft for draft in drafts}
    groups = defaultdict(list)
    for draft in drafts:
        groups[_root(by_pid[masters.get(draft.pid, draft.pid)])].append(draft)
    found = []
    for root, group in groups.items():
        speaker = min(group, key=lambda draft: _speaking_order(draft, root, wanted, masters))
        found.append((speaker, [draft for draft in group if draft is not speaker and draft.pid != root]))
    return found


def _workers_like_its_own(master: Draft, drafts: Sequence[Draft]) -> list[Draft]:
    """Workers that each wait for one server, or for one lock, have one cause."""
    listeners = {one.inode for one in master.seen.sockets.listeners}
    if not listeners or not master.seen.children:
        return []
    own = (draft for draft in drafts if draft.seen.process.ppid == master.pid)
    return [draft for draft in own if any(one.inode in listeners for one in draft.seen.sockets.listeners)]


def _speaking_order(draft: Draft, root: int, wanted: Collection[int], workers: Collection[int]) -> tuple[int, ...]:
    """A server speaks before its workers, and of the rest whoever is nearest to the cause."""
    is_relaying = draft.then is not None and draft.then.pid in draft.seen.children and not draft.seen.listens
    severity, length = SEVERITIES.index(draft.severity), len(list(draft.links()))
    return draft.pid not in wanted, draft.pid in workers, severity, is_relaying, length, draft.pid != root, draft.pid
