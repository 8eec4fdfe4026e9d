"""Runs a supervisor's own stop command: an argument list, no shell, as the supervisor's owner."""

import os
import pwd
import subprocess
from collections.abc import Iterator, Mapping
from typing import Any

from process_triage.act.jobs import Job, Stage
from process_triage.act.signals import journalled
from process_triage.judge.supervisors import Supervision
from process_triage.model.errors import ErrorCode, problem
from process_triage.redact import redact_text

COMMAND_TIMEOUT_S = 120
STOPPING_S = 5.0


def stop(stage: Stage, jobs: list[Job], supervisions: Mapping[int, Supervision]) -> Iterator[Job]:
    """`supervisions` is by job id."""
    for job in jobs:
        supervision = supervisions[job.id]
        step = (job.id, job.members[0], supervision.command or "")
        (result,) = journalled(stage.recorder, [step], lambda *_: _run(supervision))  # noqa: B023 - called at once
        for _ in stage.polls(max(stage.grace_s, STOPPING_S) if result == "done" else 0):
            if job.members[0] not in job.refresh():
                break
        if job.members[0] in job.living:
            cause = "left it running" if result == "done" else result
            message = f"`{supervision.command}` {cause}."
            job.failure = problem(ErrorCode.ACTION_FAILED, message, "Run that command by hand to see why.")
        elif job.living:
            job.warnings.append(
                f"The supervisor left PIDs {', '.join(str(member.pid) for member in job.living)} running."
            )
        yield job


def _run(supervision: Supervision) -> str:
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
    if os.geteuid() != 0 or not uid:
        return {"env": {**os.environ, **settings}}
    try:
        account = pwd.getpwuid(uid)
        gid, home = account.pw_gid, account.pw_dir
    except KeyError:
        gid, home = uid, "/"
    environment = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "XDG_RUNTIME_DIR": f"/run/user/{uid}"}
    return {"user": uid, "group": gid, "extra_groups": [], "env": environment | settings}
