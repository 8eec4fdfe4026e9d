"""Stages several scenes in one sandbox, and asks the installed `pt` about them."""

import contextlib
import functools
import math
import multiprocessing
import os
import shutil
import signal
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tests.support import cli, mac, processes, sandbox, seccomp, warm_cli
from tests.support.processes import cpu_ticks
from tests.zoo.registry import IMPATIENT
from tests.zoo.scenes import SCENES
from tests.zoo.stage import Stage

MODES = ("user", "root", "no pidfd_getfd")
PORTABLE = "portable"  # as on a Mac, where nothing in the zoo may be killed
SCENES_PER_BATCH, BURNERS_PER_BATCH = 24, 2
FIRST_PORT = 21000
IDLE_CPU_SHARE = 0.01


@dataclass
class Verdict:
    """What `pt`, and the two usual rules, made of one scene."""

    name: str
    members: list  # the top first
    rows: list  # the plan's candidates that hold a member
    explained: dict  # the row that holds its top; for an unlisted scene, what `explain` says of its top
    has_parent_1: bool
    is_idle_orphan_without_terminal: bool

    @property
    def killed(self):
        return any(row["recommended_action"] == "kill" for row in self.rows)

    @property
    def listed(self):
        return any(row["recommended_action"] != "spare" for row in self.rows)


@dataclass
class Visit:
    verdicts: list
    bystanders_killed: list  # `kill` rows that hold a scene's owner or client


def missing_needs(scene, mode):
    missing = [program for program in scene.needs if not shutil.which(program, path=sandbox.SEARCH_PATH)]
    if mode == "root" and "sshd" in scene.needs and not sandbox.HAS_REAL_ROOT:
        missing.append("real root")
    return missing


def batches(scenes):
    """Deals the scenes out so that slow starters and CPU burners are spread thin."""
    apart = [[scene] for scene in scenes if scene.alone or scene.patience != IMPATIENT]
    shared = [scene for scene in scenes if [scene] not in apart]
    shared.sort(key=lambda scene: (not scene.burns_cpu, not scene.needs))
    burners = sum(scene.burns_cpu for scene in shared)
    count = max(math.ceil(len(shared) / SCENES_PER_BATCH), math.ceil(burners / BURNERS_PER_BATCH))
    return [shared[first::count] for first in range(count)] + apart


def visit(batch, mode="user", stops_burners=False):
    """Runs one batch in a new sandbox. `stops_burners` saves CPU after the plan, but spoils their explanations."""
    return sandbox.run(functools.partial(_visit, batch, mode, stops_burners), root=mode == "root", timeout_s=240)


def stage_all(scenes):
    """Stages the scenes side by side, and returns the PIDs that each names. Burners go last, to slow nobody down."""
    sandbox.require_inside()
    staged = {}
    for burning in (False, True):
        lines = {scene.name: _fork_stage(scene) for scene in scenes if scene.burns_cpu == burning}
        for name, line in lines.items():
            pids = line.recv()
            assert not isinstance(pids, str), f"{name} could not be staged:\n{pids}"
            assert pids and all(map(processes.state, pids)), f"{name} ended while it was being staged"
            staged[name] = pids
    return staged


def _fork_stage(scene):
    receiver, sender = multiprocessing.Pipe(duplex=False)
    if os.fork():
        sender.close()
        return receiver
    try:
        os.setsid()
        silence, line = os.open(os.devnull, os.O_RDWR), sender.fileno()
        for descriptor in range(3):
            os.dup2(silence, descriptor)
        os.closerange(3, line)
        os.closerange(line + 1, 1024)
        number = list(SCENES).index(scene.name)
        stage = Stage(Path(f"/tmp/zoo/{number}"), FIRST_PORT + number)  # no scene's name where `pt` could read it
        try:
            pids = scene.stage(stage)
            sender.send([pids] if isinstance(pids, int) else list(pids))
        except Exception:
            sender.send(traceback.format_exc())
        while True:
            signal.pause()
    finally:
        os._exit(0)


def _make_sshd_folder():
    sandbox.mount("none", "/run", "tmpfs", options="mode=755")
    os.mkdir("/run/sshd", 0o755)


def pids_of(row):
    return {row["pid"], *(member["pid"] for member in row["blast_radius"]["dependent_processes"])}


def _visit(batch, mode, stops_burners):
    if mode == "root":
        sandbox.as_admin(_make_sshd_folder)
    waits = msgspec.structs.asdict(batch[0].patience).items()
    cli.write_config("".join(f'{name.removesuffix("_s")} = "{seconds}s"\n' for name, seconds in waits if seconds))
    staged = stage_all(batch)
    members = {name: processes.with_descendants(pids) for name, pids in staged.items()}
    if mode == PORTABLE:
        mac.pretend()
    if mode == "no pidfd_getfd":
        seccomp.deny(seccomp.PIDFD_GETFD)

    began, ticks_before = time.monotonic(), {name: cpu_ticks(pids) for name, pids in members.items()}
    plan = cli.pt("agent", "plan", "--min-age", "0", *["--include-root"] * (mode == "root"))
    assert plan.code in (0, 1), plan.stderr
    idle_ticks = IDLE_CPU_SHARE * (time.monotonic() - began) * os.sysconf("SC_CLK_TCK")
    idle = {name: cpu_ticks(pids) - ticks_before[name] <= max(1, idle_ticks) for name, pids in members.items()}

    ended = [name for name, pids in staged.items() if not all(map(processes.state, pids))]
    assert not ended, f"{ended} ended before being judged"
    if stops_burners:
        _stop(pid for scene in batch if scene.burns_cpu for pid in members[scene.name])
    rows = {name: [row for row in plan["candidates"] if pids_of(row) & set(pids)] for name, pids in members.items()}
    explained = _explain(plan, [pids[0] for name, pids in members.items() if not rows[name]])
    verdicts = []
    for name, pids in members.items():
        orphans = [fields for pid in pids if (fields := processes.stat_fields(pid)) and fields[1] == "1"]
        usual_suspect = idle[name] and any(fields[4] == "0" for fields in orphans)
        rows[name].sort(key=lambda row, top=pids[0]: top not in pids_of(row))
        row = rows[name][0] if rows[name] else explained[pids[0]]
        verdicts.append(Verdict(name, pids, rows[name], row, bool(orphans), usual_suspect))
    owners = set(processes.descendants(os.getpid())).difference(*members.values())
    strays = [row for row in plan["candidates"] if row["recommended_action"] == "kill" and pids_of(row) & owners]
    return Visit(verdicts, strays)


def _stop(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)


def _explain(plan, pids):
    if not pids:
        return {}
    reply = warm_cli.pt("agent", "explain", "--session", plan["session_id"], "--pids", ",".join(map(str, pids)))
    assert reply.code in (0, 1), reply.stderr
    return {pid: reply.candidate(pid) for pid in pids}
