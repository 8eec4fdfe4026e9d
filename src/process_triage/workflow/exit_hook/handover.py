"""Finds the agent, notes what it has started, and makes sure that a waiter outlives it."""

import os
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.judge.markers import ANY_AGENT
from process_triage.judge.programs import catalog_of
from process_triage.model.errors import bad_argument
from process_triage.model.runs import run_id_of
from process_triage.model.settings import Config, Launcher, Signature
from process_triage.model.snapshot import Process, start_id_of
from process_triage.store import hook_files, locations, model_data
from process_triage.store.hook_files import Note
from process_triage.workflow.exit_hook import log_failure
from process_triage.workflow.own_command import locating_variables, own_path

Table = Mapping[int, Process]


class Event(Struct, frozen=True):
    """As much as pt needs of what an agent tells its hook."""

    session_id: str | None = None
    transcript_path: str | None = None
    reason: str | None = None


def hand_over(
    agent: str | None, pid: int | None, folder: str | None, raw_event: bytes, config_path: str | None
) -> str | None:
    """Gives the reason if it could not. It never raises: a hook must not fail its agent."""
    try:
        table = {each: process for each in HOST.pids() if (process := HOST.process(each))}
        event, boot_id = _parsed(raw_event), HOST.boot_id()
        pids = (pid,) if pid else _agent_above(str(agent), table)
        if not pids and event.reason != "exit":  # when its terminal closes, Gemini CLI is gone before its hook looks
            raise bad_argument(f"This hook was not started by {agent}.", f"Have it run on exit: pt setup {agent}")
        if 1 in pids:
            raise bad_argument("pt cannot outlive PID 1.", "All that it started ends with it.")
        if pids and _is_ended_by_a_run(table.get(pids[-1]), table):
            return None
        note = Note(agent, pids, event.session_id, event.transcript_path, folder and HOST.real_path(folder))
        if pids and (top := table.get(pids[-1])):
            started = tuple(start_id_of(process, boot_id) for process in _started_by(top.pid, table))
            note, start_id = replace(note, start_stamp=top.start_stamp, started=started), start_id_of(top, boot_id)
        else:
            start_id = f"{boot_id}:0:{pids[-1] if pids else os.getpgrp()}"  # of no process, so nothing is waited for
        with hook_files.leaving(note, start_id) as lock:
            if lock is not None:
                _start_waiter(start_id, lock, config_path)
    except Exception as failure:
        return log_failure(agent or f"PID {pid}", failure)
    return None


def _is_ended_by_a_run(agent: Process | None, table: Table) -> bool:
    """`pt run` will end all that the hook would, and need not wait for a waiter."""
    if agent is None or agent.ppid not in table:
        return False
    its_run = run_id_of(agent.ppid, table[agent.ppid].start_stamp), agent.pid
    return any((run.id, run.command_pid) == its_run for run in Context(Config()).runs() if run.ends_leftovers)


def _parsed(raw_event: bytes) -> Event:
    try:
        return msgspec.json.decode(raw_event, type=Event)
    except ValueError:
        return Event()


def _ancestors(pid: int, table: Table) -> Iterator[Process]:
    for _ in table:  # a table that was read while PIDs were reused may hold a circle
        if (pid := table[pid].ppid) not in table:
            return
        yield table[pid]


def _agent_above(name: str, table: Table) -> tuple[int, ...]:
    """The agent's processes, the outermost last."""
    launcher = next(each for each in model_data.builtin_launchers() if each.name == name)
    ancestors = list(_ancestors(os.getpid(), table))
    identities, catalog = HOST.identities(ancestors), catalog_of((Signature("", programs=launcher.programs),))
    values = (os.environ.get(variable, "") for variable in launcher.pid_variables)
    told = [int(value) for value in values if value.isdecimal()]

    def is_agent(process: Process) -> bool:
        return process.pid in told or bool(catalog.identify(process.comm, identities.get(process.pid)).signature)

    nearest = next(filter(is_agent, ancestors), None)
    if nearest is None:  # it did not wait for its hook
        return tuple(told[:1])
    # One that leaves no PID on its children has not ended until its wrapper has. An outer agent is another job.
    above = () if launcher.pid_variables else _ancestors(nearest.pid, table)
    wrappers = takewhile(lambda process: process.pgid == nearest.pgid and is_agent(process), above)
    return tuple(process.pid for process in (nearest, *wrappers))


def _started_by(agent_pid: int, table: Table) -> Sequence[Process]:
    """Its descendants, and the orphans in the sessions that any of them leads."""
    heirs = defaultdict(list)
    for process in table.values():
        heirs[process.ppid].append(process)
        if not process.leads_session:
            heirs[process.sid].append(process)
    found = heirs.pop(agent_pid, [])
    for process in found:
        found.extend(heirs.pop(process.pid, ()))
    return list({process.pid: process for process in found}.values())


def _agents_variables(launchers: Sequence[Launcher]) -> set[str]:
    agents = (launcher for launcher in launchers if launcher.kind == "agent")
    return {ANY_AGENT, *(name.partition("=")[0] for each in agents for name in (*each.markers, *each.pid_variables))}


def _start_waiter(start_id: str, lock: int, config_path: str | None) -> None:
    """It bears no agent's markers, or it would count among what the agent left."""
    markers = _agents_variables(model_data.builtin_launchers())
    environment = {name: value for name, value in os.environ.items() if name not in markers}
    subprocess.Popen(
        [own_path(), "hook", "--after", start_id],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=environment | locating_variables(locations.own_environment(), config_path),
        pass_fds=[lock],
        start_new_session=True,
    )
