"""`pt ps`: a plan's look at the machine, widened to all that is running."""

from msgspec.structs import replace

from process_triage.context import Context, stamp
from process_triage.host import HOST
from process_triage.host.watchdog import read_each
from process_triage.judge.candidates import Judgement
from process_triage.judge.running import Readings, groups_of, worth_reading
from process_triage.judge.selection import lies_under
from process_triage.judge.view import View
from process_triage.look import observe
from process_triage.look.afterwards import shares_kb, with_containers, with_identities
from process_triage.look.engines import warn_of_silent_engines
from process_triage.model.replies import Coverage
from process_triage.model.running import SHORT_ID, Running, RunningFamily, RunningGroup
from process_triage.model.units import count_of
from process_triage.options import Given, Selection, laid_over


def running(context: Context, given: Given) -> Running:
    """Only the filters that were given narrow it: the config's are for plans."""
    planned = View(*observe(context, laid_over(context.config.selection, given)))
    read = worth_reading(planned)
    view, table = _with_terminals(with_identities(planned, read), read), planned.table
    view = with_containers(view, read)
    warn_of_silent_engines(context, view, read)
    unread = [pid for pid in table.keys() - read if not (table[pid].is_kernel_thread or table[pid].is_zombie)]
    readings = Readings(shares_kb(view, read), HOST.ports_of(read, unread))
    if unread:
        context.warn(f"The memory of {count_of(len(unread), 'small process', 'small processes')} is estimated.")
    wanted, machine = laid_over(Selection(min_age_s=0), given), view.snapshot.machine
    groups = (_narrowed(group, wanted) for group in groups_of(Judgement(planned), view, readings))
    unreadable = sum(share_kb is None for share_kb in readings.shares_kb.values())
    return Running(
        **stamp("ps"),
        summary=Coverage(len(table), unreadable, machine.is_sandboxed, machine.hides_other_users),
        groups=tuple(group for group in groups if group.families),
        warnings=tuple(context.warnings),
    )


def _with_terminals(view: View, pids: list[int]) -> View:
    """A terminal is named by the descriptors of the process that leads it."""
    known = view.snapshot.descriptors
    unread = (pid for pid in pids if view.table[pid].tty and view.table[pid].leads_session and pid not in known)
    descriptors = read_each(unread, lambda pid: HOST.descriptors(view.table[pid])) | known
    return View(replace(view.snapshot, descriptors=descriptors), view.policy, view.rows)


def _narrowed(group: RunningGroup, wanted: Selection) -> RunningGroup:
    """Its totals still cover all of it."""
    if wanted.started_by and not _answers_to(group, wanted.started_by.casefold()):
        return replace(group, families=())
    return replace(group, families=tuple(row for row in group.families if _matches(row, wanted)))


def _answers_to(group: RunningGroup, name: str) -> bool:
    """The table shows only part of a long id."""
    if (starter := group.started_by) is None:
        return False
    ids = [each.casefold() for each in (starter.id, *group.other_ids) if each]
    is_part = len(name) >= SHORT_ID and any(name in each for each in ids)
    return is_part or name in (starter.name.casefold(), starter.kind, *ids)


def _matches(row: RunningFamily, wanted: Selection) -> bool:
    is_under = wanted.cwd is None or lies_under(row.cwd, wanted.cwd)
    ports = () if row.ports_are_private else row.ports
    return is_under and wanted.port in (None, *ports) and row.age_minutes * 60 >= wanted.min_age_s
