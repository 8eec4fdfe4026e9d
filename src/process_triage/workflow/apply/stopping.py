"""Ends a family through whoever manages it: a supervisor, or a container's engine."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from process_triage.host import HOST
from process_triage.host.commands import account_of
from process_triage.host.engines.docker import socket_path
from process_triage.judge.containers import is_main
from process_triage.judge.supervisors import Supervision, engine_signal, stop_in_place_of_kill, supervision_of
from process_triage.judge.view import View
from process_triage.model.candidate import Member
from process_triage.model.errors import ErrorCode, problem
from process_triage.redact import redact_text
from process_triage.workflow.apply.jobs import Job, Signaller, may_signal

COMMAND_TIMEOUT_S = 120
STOPPING_S = 5.0


def stop(signaller: Signaller, jobs: list[Job]) -> Iterator[Job]:
    """Runs each supervisor's own stop command: an argument list, no shell, as the supervisor's owner."""
    for job in jobs:
        top = job.members[0]
        if supervision := HOST.is_alive(top.start_id) and supervision_of(signaller.view, top.pid):
            _stop(signaller, job, supervision)
        yield job  # if not, it was stopped before an interruption


def _stop(signaller: Signaller, job: Job, supervision: Supervision) -> None:
    top = job.members[0]
    result = _take(signaller, job, supervision)
    for _ in signaller.polls(max(signaller.consent.limits.grace_s, STOPPING_S) if result == "done" else 0):
        if top not in job.refresh():
            break
    if top in job.living:
        _fail(job, supervision, result)
    elif job.living:
        job.warnings.append(f"The supervisor left PIDs {', '.join(str(member.pid) for member in job.living)} running.")


def needs_an_engine(view: View, members: Sequence[Member]) -> bool:
    """For `kill`: it is a whole container, or runs in one where only the engine may signal it."""
    top = members[0].pid
    if top not in view.table or view.start_id(top) != members[0].start_id:
        return False
    return stop_in_place_of_kill(view, top, 0) is not None or signals_through_engine(view, members)


def signals_through_engine(view: View, members: Sequence[Member]) -> bool:
    top = members[0].pid
    can_be = top in view.table and not is_main(view, top) and engine_signal(view, top, "TERM", ())
    return bool(can_be) and not all(map(may_signal, members))


def kill_through_engine(signaller: Signaller, job: Job) -> Job:
    view, top = signaller.view, job.members[0]
    grace_s = 0 if signaller.consent.skips_term else signaller.consent.limits.grace_s
    if supervision := stop_in_place_of_kill(view, top.pid, grace_s):
        if HOST.is_alive(top.start_id):
            _stop(signaller, job, supervision)
        return job
    signaller.recall_births()
    for name, patience_s in (("TERM", grace_s), ("KILL", STOPPING_S)):
        signaller.take_in_newborns([job])
        living = HOST.identities(filter(None, (HOST.find(member.start_id) for member in job.refresh())))
        inner_pids = [each.inner_pids[0] for each in living.values() if each.inner_pids]
        if not (job.living and (supervision := engine_signal(view, top.pid, name, inner_pids))):
            break
        result = _take(signaller, job, supervision)
        for _ in signaller.polls(patience_s):
            signaller.take_in_newborns([job])
            if not job.refresh():
                break
        if job.living and name == "KILL":
            _fail(job, supervision, result)
    return job


def _take(signaller: Signaller, job: Job, supervision: Supervision) -> str:
    step = job, job.members[0], supervision.command or ""
    return signaller.take([step], partial(_run_command, supervision))[0]


def _fail(job: Job, supervision: Supervision, result: str) -> None:
    message = f"`{supervision.command}` {'left it running' if result == 'done' else result}."
    job.failure = problem(ErrorCode.ACTION_FAILED, message, "Run that command by hand to see why.")


def _run_command(supervision: Supervision, *_step: object) -> str:
    try:
        done = subprocess.run(
            supervision.stop_argv or (),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=COMMAND_TIMEOUT_S,
            start_new_session=True,  # so that it cannot ask for a password
            cwd="/",
            **_as_owner(supervision),
        )
    except subprocess.TimeoutExpired:
        return f"did not end in {COMMAND_TIMEOUT_S} s"
    except OSError as error:
        return f"could not be run: {error.strerror}"
    output = " ".join(redact_text(done.stdout[-2000:].decode(errors="replace")).split())[-200:]
    return "done" if done.returncode == 0 else f"exited with {done.returncode}: {output}"


def _as_owner(supervision: Supervision) -> dict[str, Any]:
    """The command is built from another user's process, so root must not run it as root, or with root's settings."""
    uid, settings = supervision.owner_uid, dict(supervision.stop_environment)
    if supervision.type == "docker":  # the user's settings may point at an engine on another host
        settings["DOCKER_HOST"] = f"unix://{socket_path(uid)}"
    if os.geteuid() != 0 or not uid:
        return {"env": {**os.environ, **settings}}
    gid, own = account_of(uid)
    environment = {"PATH": os.environ.get("PATH", os.defpath), **own, **settings}
    return {"user": uid, "group": gid, "extra_groups": [], "env": environment}
