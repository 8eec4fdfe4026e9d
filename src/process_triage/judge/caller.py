"""`--mine`: what the coding agent that called pt has running. Asking declares it unwanted, as `pt run` does."""

from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from process_triage.judge import families, runs, staying
from process_triage.judge.families import Family
from process_triage.judge.markers import Mark, Markers, is_second_hand, terminal_variables
from process_triage.judge.runs import Claim
from process_triage.judge.view import MOST_ANCESTORS, View
from process_triage.model.candidate import StartedBy
from process_triage.model.settings import Launcher


class Caller(Struct, frozen=True):
    launcher: Launcher
    pid: int


def find_caller(markers: Markers) -> Caller | None:
    """The nearest agent above pt."""
    view, agents = markers.view, [each for each in markers.launchers if each.kind == "agent"]
    above = islice(view.ancestors(view.snapshot.machine.observer_pid), MOST_ANCESTORS)
    return next((Caller(agent, pid) for pid in above for agent in agents if markers.runs(pid, agent.programs)), None)


def tasks_of(view: View, caller: Caller) -> list[Family]:
    """The commands that it still holds. Those that it talks to, such as its MCP servers, are part of the agent."""
    children = (pid for pid in view.living_children(caller.pid) if pid not in view.observer_line)
    commands = (pid for pid in children if (stdin := view.stdio(pid, 0)) and stdin.kind in ("null", "terminal"))
    return [families.family_below(view, pid, "present") for pid in commands]


def claims_of_caller(markers: Markers, orphans: Iterable[Family]) -> dict[Family, Claim]:
    view = markers.view
    if not view.policy.mine or (caller := find_caller(markers)) is None:
        return {}
    suspects = (*(family for family in orphans if family.owner == "gone"), *tasks_of(view, caller))
    is_sure = {each: found for each in suspects if (found := _is_surely_its_own(markers, caller, each)) is not None}
    own = [family for family, sure in is_sure.items() if sure]
    reasons = staying.Sorter(markers, own, heeds_visits=False).stayers()
    reasons |= {each: "nothing shows which session started it" for each in is_sure if not is_sure[each]}
    fellows = frozenset(pid for family in own if family not in reasons for pid in family.members)
    agent = StartedBy(caller.launcher.name, "agent", None, caller.pid, "running", "that agent called pt with --mine")
    return {
        family: Claim(left_because=reasons[family], is_mine=True)
        if family in reasons
        else Claim(due=agent, fellows=fellows, is_mine=True)
        for family in is_sure
    }


def _is_surely_its_own(markers: Markers, caller: Caller, family: Family) -> bool | None:
    """None if it is not the caller's at all."""
    view, observer = markers.view, markers.view.snapshot.machine.observer_pid
    mark = _mark_of(caller, markers.on_family(family.members))
    if view.seniority(family.top) < view.seniority(caller.pid) or (mark and is_second_hand(markers, mark)):
        return None
    if mark is None:  # with its environment lost, only a run that the two share ties it to the agent
        shares_a_run = view.identity(caller.pid).run_id in list(runs.marked_runs(view, family.top))
        is_unsigned = family.owner == "gone" and not runs.has_its_environment(view, family.members)
        return False if shares_a_run and is_unsigned else None
    usual = terminal_variables(view, caller.pid).items() | terminal_variables(view, observer).items()
    if terminal_variables(view, mark.bearer).items() - usual:
        return None
    if mark.pids:
        return mark.pids[0] == caller.pid or None
    if (ours := _mark_of(caller, markers.on(observer))) and ours.id and mark.id:
        return ours.id == mark.id or None
    # An agent's daemon holds the commands of many sessions.
    return view.table[family.top].ppid == caller.pid and not staying.agent_served_by(markers, caller.pid)


def _mark_of(caller: Caller, marks: Iterable[Mark]) -> Mark | None:
    return next((mark for mark in marks if mark.launcher == caller.launcher), None)
