"""What is stuck on a whole host: which processes to diagnose, and one finding for each root cause."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from process_triage.judge.selection import names_match
from process_triage.judge.stuck.drafts import Draft
from process_triage.judge.stuck.misbehaviour import a_person_is_there
from process_triage.judge.stuck.waits import endless_waits, path_into_circle
from process_triage.judge.view import View
from process_triage.model.introspection import SEVERITIES

UNNOTICED_S = 2.0


def _living(view: View) -> list[int]:
    rows = (row for row in view.snapshot.processes if not row.is_kernel_thread and not row.is_zombie)
    return [row.pid for row in rows if row.pid != view.snapshot.machine.observer_pid]


def matching(view: View, patterns: Sequence[str]) -> list[int]:
    return [pid for pid in _living(view) if names_match(view.program(pid).names, patterns)]


def coding_agents(view: View) -> list[int]:
    """An agent's start script and the program that it starts are one agent, and the script's diagnosis covers both."""
    agents = {pid: view.program(pid).signature for pid in _living(view) if view.program(pid).role == "agent"}
    return [pid for pid, signature in agents.items() if agents.get(view.table[pid].ppid) != signature]


def by_need_of_a_diagnosis(view: View) -> list[int]:
    """Everyone but pt's ancestors, which wait for it. A lone sleeper with no socket comes last."""

    def rank(pid: int) -> tuple[bool, bool, bool]:
        process, is_tied = view.table[pid], pid in view.snapshot.lock_waits or pid in view.children
        has_sockets = any(one.kind in ("tcp", "udp") or one.listening for one in view.descriptors(pid))
        return process.state == "S" and not has_sockets, not is_tied and process.threads == 1, not view.can_see(pid)

    return sorted((pid for pid in _living(view) if pid not in view.observer_line), key=rank)


def _is_stuck(draft: Draft) -> bool:
    """A person's own prompt or suspended job is not."""
    if not (draft.is_at_least("medium") or draft.is_suspect):
        return False
    *_, origin = (link for link in draft.links() if link.state == draft.state)
    is_by_choice = origin.state in ("waiting_for_input", "stopped") and not origin.seen.listens
    # A script that has long waited on a question is reported, since nobody seems to be looking.
    is_by_choice &= not (
        origin.state == "waiting_for_input" and origin is not draft and (draft.for_s or 0) >= UNNOTICED_S
    )
    return not (is_by_choice and a_person_is_there(origin.seen.view, origin.pid))


def by_root_cause(
    drafts: Mapping[int, Draft], wanted: Collection[int], kept_apart: Collection[int]
) -> list[tuple[Draft, list[Draft]]]:
    """For each cause, the draft that speaks for it and the others that it holds up; worst first.

    `wanted` processes are reported even if they are well. Those `kept_apart` are never folded into another's finding.
    """
    groups = defaultdict(list)
    for draft in drafts.values():
        if draft.is_held or draft.is_at_least("low") or draft.pid in wanted:
            groups[_root(_master_of(draft, drafts) or draft) if _waits(draft) else draft.pid].append(draft)
    found = []
    for root, group in groups.items():
        speakers = [draft for draft in group if draft.pid in kept_apart]
        if not speakers and (worth := [draft for draft in group if draft.pid in wanted or _is_stuck(draft)]):
            speakers = [min(worth, key=lambda draft: _speaking_order(draft, drafts, wanted))]
        behind = [draft for draft in group if draft.pid != root and all(draft is not each for each in speakers)]
        found += [(speaker, behind if speaker is speakers[0] else []) for speaker in speakers]
    return sorted(found, key=lambda each: SEVERITIES.index(each[0].severity))


def _waits(draft: Draft) -> bool:
    return draft.is_held or draft.is_suspect or draft.is_at_least("medium")


def _master_of(worker: Draft, drafts: Mapping[int, Draft]) -> Draft | None:
    """Workers that are stuck alike have one cause, even where each waits by itself."""
    master = drafts.get(worker.seen.process.ppid)
    if master is None or master.state != worker.state or not worker.seen.sockets.listeners:
        return None
    return master if master.then and master.then.pid in master.seen.children else None


def _root(draft: Draft) -> int:
    """Every member of a cycle of file locks has the same."""
    *_, last = draft.links()
    if last.state != "deadlocked" or last.pid not in (endless := endless_waits(draft.seen.view)):
        return last.pid
    path = path_into_circle(endless, last.pid)
    return min(path[path.index(path[-1]) :])


def _speaking_order(draft: Draft, drafts: Mapping[int, Draft], wanted: Collection[int]) -> tuple[int, ...]:
    """A master speaks before its workers, and of the rest whoever is nearest to the cause."""
    is_worker, severity = _master_of(draft, drafts) is not None, SEVERITIES.index(draft.severity)
    return draft.pid not in wanted, is_worker, severity, len(list(draft.links())), draft.pid
