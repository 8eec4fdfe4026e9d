"""Asks the installed `pt` about a staged batch, in each mode."""

import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path

import msgspec

from tests.generated.owner import Fate, Outcome
from tests.support import cli, processes, sandbox, seccomp

USER, ROOT, NO_GETFD = "user", "root", "no pidfd_getfd"
MODES = (USER, ROOT, NO_GETFD) if sandbox.HAS_REAL_ROOT else (USER, NO_GETFD)
PLAN = ("agent", "plan", "--min-age", "0")
GRAVEST_FIRST = ("kill", "review", "spare")


class Said(msgspec.Struct, frozen=True):
    action: str = "spare"
    rationale: str = "not in the plan"
    chance_abandoned: float | None = None


class Verdict(msgspec.Struct, frozen=True):
    outcome: Outcome
    said: Said

    @property
    def is_leak(self):
        return self.outcome.fate is Fate.LEAK

    @property
    def is_cut_off_leak(self):
        return self.is_leak and self.outcome.is_orphan and self.outcome.has_dead_output

    @property
    def must_be_listed(self):
        """What a living agent started is left to it, unless it is proved useless."""
        return self.is_cut_off_leak and self.outcome.scene.axes.get("agent") != "alive"

    @property
    def killed(self):
        return self.said.action == "kill"

    @property
    def listed(self):
        return self.said.action != "spare"

    def __str__(self):
        return f"{self.outcome.scene}: {self.said.action}: {self.said.rationale}"


def by_mode(outcomes, said):
    """The verdicts on one batch's wanted jobs and leaks, from what `batches.run` returned."""
    labelled = [outcome for outcome in outcomes if outcome.fate in (Fate.WANTED, Fate.LEAK)]
    return {mode: [Verdict(outcome, said[mode][outcome.members[0]]) for outcome in labelled] for mode in MODES}


def look(outcomes, owner_pids):
    """For each mode, what `pt` says of each scene's top. Unlisted scenes are explained to the user only."""
    folders = {mode: Path(tempfile.mkdtemp()) for mode in MODES}
    plans = {mode: _ask(mode, folders[mode], *PLAN, *["--include-root"] * (mode == ROOT)) for mode in MODES}
    said = {
        mode: {outcome.members[0]: _said_of(outcome.members, plan["candidates"], owner_pids) for outcome in outcomes}
        for mode, plan in plans.items()
    }
    unlisted = [top for top, one in said[USER].items() if one.chance_abandoned is None and processes.alive(top)]
    if unlisted:
        naming = "--session", plans[USER]["session_id"], "--pids", ",".join(map(str, unlisted))
        rows = _ask(USER, folders[USER], "agent", "explain", *naming)["candidates"]
        for top in unlisted:
            said[USER][top] = msgspec.structs.replace(_said_of([top], rows, owner_pids), action="spare")
    return said


def _said_of(members, rows, owner_pids):
    """The gravest row that holds a member. A row about an owner is the staging's noise, unless it would kill."""
    holding = [
        row
        for row in rows
        if {row["pid"], *(one["pid"] for one in row["blast_radius"]["dependent_processes"])}.intersection(members)
        and (row["pid"] not in owner_pids or row["recommended_action"] == "kill")
    ]
    if not holding:
        return Said()
    row = min(holding, key=lambda row: GRAVEST_FIRST.index(row["recommended_action"]))
    return Said(row["recommended_action"], row["action_rationale"], row["posterior"]["abandoned"])


def _ask(mode, folder, *arguments):
    """Not through cli.pt: checking a large plan against its schema takes longer than making it."""
    reply = folder / "reply.json"
    environment = {**os.environ, "PT_DATA_DIR": str(folder / "state")}
    if mode == ROOT:
        sandbox.as_admin(_run_pt, arguments, {**environment, "HOME": str(folder)}, reply)
    else:
        deny = functools.partial(seccomp.deny, seccomp.PIDFD_GETFD)
        _run_pt(arguments, environment, reply, deny if mode == NO_GETFD else None)
    return json.loads(reply.read_text())


def _run_pt(arguments, environment, reply, before_exec=None):
    options = {"env": environment, "stdin": subprocess.DEVNULL, "preexec_fn": before_exec}
    done = subprocess.run([cli.PT, *arguments], capture_output=True, text=True, **options)
    assert '"candidates"' in done.stdout, done.stdout + done.stderr  # the sandbox's PID 1 loses exit codes
    reply.write_text(done.stdout)
