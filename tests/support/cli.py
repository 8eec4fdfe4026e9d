"""Runs the installed `pt` command, and holds every JSON reply to its checked-in schema."""

import functools
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import jsonschema

from tests.support import sandbox

PT = str(Path(sys.executable).with_name("pt"))
SCHEMAS = sandbox.CHECKOUT / "schemas"
QUICK = ("--min-age", "0", "--sample", "0.2")
BRISK = (*QUICK, "--settle", "0")
STATE = sandbox.HOME / ".local/share/process_triage"


@dataclass
class Reply:
    code: int
    stdout: str
    stderr: str

    @functools.cached_property
    def json(self):
        return json.loads(self.stdout)

    def __getitem__(self, field):
        return self.json[field]

    def candidate(self, pid):
        """The candidate whose family holds this PID, or None."""
        for candidate in self["candidates"]:
            members = [member["pid"] for member in candidate["blast_radius"]["dependent_processes"]]
            if pid == candidate["pid"] or pid in members:
                return candidate
        return None


def validate(reply, schema_name):
    schema = json.loads((SCHEMAS / f"{schema_name}.json").read_text())
    jsonschema.Draft202012Validator(schema).validate(reply)


def pt(*arguments, expect=None, env=None, **options):
    """Runs pt to its end. `expect` is the exit code that it must give; `env` adds to the environment."""
    sandbox.require_inside()
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    command, environment = [PT, *map(str, arguments)], {**os.environ, **(env or {})}
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=environment, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert expect in (None, done.returncode), f"exit {done.returncode}, not {expect}\n{done.stderr}\n{done.stdout}"
    reply = Reply(done.returncode, done.stdout, done.stderr)
    if done.stdout.startswith("{") and "jsonl" not in arguments and not {"tail", "schema"} & set(arguments):
        validate(reply.json, reply["command"])
    return reply


def plan(*arguments, through=pt, **options):
    """A plan that takes young processes and a short sample."""
    return through("agent", "plan", *QUICK, *arguments, **options)


def apply(planned, *arguments, through=pt, **options):
    """Applies a plan with consent. The arguments name the targets."""
    return through("agent", "apply", "--session", planned["session_id"], "--yes", *arguments, **options)


def query(sql, folder=STATE):
    with closing(sqlite3.connect(folder / "state.db")) as database:
        return database.execute(sql).fetchall()


def actions(planned, *pids):
    return [planned.candidate(pid)["recommended_action"] for pid in pids]


def write_config(text):
    path = sandbox.HOME / ".config/process_triage/config.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
