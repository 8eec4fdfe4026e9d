"""`pt setup`: a proposal for each agent and for the timer, which is shown and then carried out."""

import importlib.util
import os
import shlex
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from process_triage.context import stamp
from process_triage.model.errors import TriageError, bad_argument, missing_extra
from process_triage.model.setup import CHANGES, SetupName, SetupReply, SetupStep, SetupTarget
from process_triage.options import valid_text
from process_triage.store import locations, receipts, user_files
from process_triage.workflow.own_command import locating_variables, own_path
from process_triage.workflow.setup import catalog, edits, launchd, systemd, user_manager
from process_triage.workflow.setup.catalog import Installation
from process_triage.workflow.setup.edits import Edit
from process_triage.workflow.setup.user_manager import Command, Orders


class Task(Struct, frozen=True):
    target: SetupTarget
    edit: Edit | None = None
    orders: Orders = Orders()


class Proposal(Struct, frozen=True):
    tasks: tuple[Task, ...]
    undo: bool
    allow_apply: bool
    receipts_path: str
    warnings: tuple[str, ...]


def this_installation(config_path: str | None, *, allow_apply: bool) -> Installation:
    environment = locations.own_environment()
    if not os.path.isabs(environment["HOME"]):
        raise bad_argument("This user has no home folder.", "Set HOME.")
    pt, variables = own_path(), locating_variables(environment, config_path)
    homes = [environment.get(name, "") for name in ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")]
    if unfit := next((path for path in (pt, *variables.values(), *homes) if valid_text(path) != path), None):
        raise bad_argument(f"{valid_text(unfit)} is not UTF-8, so no settings file can name it.", "Rename it.")
    return Installation(pt, variables, environment, allow_apply)


def propose(ours: Installation, names: Sequence[SetupName], *, undo: bool, warnings: Sequence[str] = ()) -> Proposal:
    """With no name: the agents that are found, or for `undo` everything."""
    receipts_path = receipts.location(ours.environment)
    known = receipts.load(receipts_path)
    tasks = [_task(name, ours, known, undo, is_named=bool(names)) for name in dict.fromkeys(names or catalog.ENTRIES)]
    has_server = any(step.what == catalog.SERVER for task in tasks for step in task.target.steps)
    if has_server and not undo and not _has_mcp_extra():
        warnings = (*warnings, str(missing_extra("mcp", "The MCP server will not start yet: it")))
    return Proposal(tuple(tasks), undo, ours.allow_apply, receipts_path, tuple(warnings))


def preview(proposal: Proposal) -> SetupReply:
    return _reply(proposal, [task.target for task in proposal.tasks], dry_run=True)


def carry_out(proposal: Proposal) -> SetupReply:
    """One agent's failure does not hold up the others."""
    return _reply(proposal, [_carried_out(task, proposal.receipts_path) for task in proposal.tasks], dry_run=False)


def _reply(proposal: Proposal, targets: Sequence[SetupTarget], *, dry_run: bool) -> SetupReply:
    return SetupReply(
        **stamp("setup"),
        dry_run=dry_run,
        undo=proposal.undo,
        allow_apply=proposal.allow_apply,
        targets=tuple(targets),
        warnings=proposal.warnings,
        error=next((target.error for target in targets if target.error), None),
    )


def _has_mcp_extra() -> bool:
    """Looks for the SDK's version 2 without importing it, which takes a second."""
    spec = importlib.util.find_spec("mcp")
    folders = spec.submodule_search_locations if spec else None
    return any(os.path.exists(os.path.join(folder, "server", "mcpserver")) for folder in folders or ())


def _task(name: SetupName, ours: Installation, known: receipts.Receipts, undo: bool, *, is_named: bool) -> Task:
    found = True
    try:
        entries = catalog.ENTRIES[name](ours)
        found = catalog.is_found(name, ours, entries)
        if not (is_named or undo):
            if name == "timer" and not any(os.path.lexists(entry.path) for entry in entries):
                note = "It kills without asking, so it is set up only by name: pt setup timer"
                return Task(SetupTarget(name, found, "skipped", notes=(note,)))
            if not found:
                return Task(SetupTarget(name, found, "skipped"))
        edit = edits.work_out(entries, ours.pt, known, undo=undo)
    except TriageError as error:
        return Task(SetupTarget(name, found, "failed", error=error.problem))
    task = Task(SetupTarget(name, found, "unchanged", edit.steps), edit)
    if name == "timer":
        task = _with_manager(task, edit, ours, may_start=is_named)
    is_pending = any(step.action in CHANGES for step in task.target.steps)
    return replace(task, target=replace(task.target, state="pending")) if is_pending else task


def _with_manager(task: Task, edit: Edit, ours: Installation, *, may_start: bool) -> Task:
    if edit.undoes and not edit.rewrites:
        return task
    manager = launchd if catalog.HAS_LAUNCHD else systemd
    orders: Orders = manager.to_undo(edit, ours) if edit.undoes else manager.to_set_up(edit, ours, may_start=may_start)
    steps = (*map(_step_of, orders.before), *edit.steps, *map(_step_of, orders.after))
    notes = (orders.note,) if orders.note else ()
    return Task(replace(task.target, steps=steps, notes=notes), edit, orders)


def _step_of(command: Command) -> SetupStep:
    return SetupStep("command", None, "run", shlex.join(command))


def _carried_out(task: Task, receipts_path: str) -> SetupTarget:
    if task.edit is None or task.target.state != "pending":
        return task.target
    try:
        for command in task.orders.before:
            user_manager.run(command, task.orders.remedy)
        if task.orders.stale_link:
            user_files.remove_link(task.orders.stale_link)
        edits.carry_out(task.edit, receipts_path)
        for command in task.orders.after:
            user_manager.run(command, task.orders.remedy)
    except TriageError as error:
        return replace(task.target, state="failed", error=error.problem)
    return replace(task.target, state="changed")
