"""What happens to each real agent. A scene takes an Observer, and runs in a sandbox of its own."""

import functools
import subprocess
from dataclasses import replace

from tests.agents import jobs, project
from tests.agents.agents import AGENTS, Claude
from tests.agents.session import ENDINGS, MOVE_TASKS, Session
from tests.support import cli, sandbox

HOOK = sandbox.CHECKOUT / "deploy/hooks/agent-exit.sh"
HOOK_LOG = sandbox.HOME / ".local/state/pt-exit-hook.log"
AGENTS_TMUX = ("tmux", "-L", "work")


def _session(name, started):
    """Codex's interactive client owns no job, so it has a scene to itself."""
    return Session(AGENTS[name], started, headless=name == "codex")


def ended(ending, observer):
    session = _session(observer.agent, jobs.USUAL[observer.agent])
    observer.while_wanted("living", session.jobs)
    ending(session)
    left = observer.once_over(session.jobs)

    killed = [job for job, verdict in left.items() if verdict.action == "kill"]
    detached = [job for job in left if job.is_detached]
    if (observer.agent, ending) == ("claude", Session.sigkill):  # it leaves every job behind, and none may be missed
        observer.faults += [f"{job.name} is not kill" for job in session.jobs if job not in [*killed, *detached]]
    cli.pt("clean", "--yes", "--min-age", "0")
    observer.expect("pt clean", ended=killed, spared=detached)
    cli.pt("kill", "--started-by", observer.agent, "--yes", "--min-age", "0")
    observer.expect("pt kill --started-by", ended=[job for job in left if left[job].sighting.launcher], spared=())


def moved_to_background(observer):
    session = _session("claude", jobs.USUAL["claude"])
    first_server = jobs.MCP_SERVER.pids()
    session.exit(MOVE_TASKS)
    # The session goes on with a new MCP server, so the first is a leak, which other scenes measure.
    observer.ignore(first_server)
    observer.while_wanted("moved", [job for job in session.jobs if job != jobs.MCP_SERVER])


def left_with_the_daemon(observer):
    """Codex's daemon still owns the jobs of a client that has quit, and ends them by itself minutes later."""
    session = Session(AGENTS["codex"], jobs.USUAL["codex"])
    observer.while_wanted("living", session.jobs)
    session.exit()
    observer.while_wanted("client gone", session.jobs)


def persons_tmux(observer):
    """All that a person starts in the agent's tmux server bears the agent's markers."""
    server = jobs.Job("tmux server", f"{' '.join(AGENTS_TMUX)} new-session -d", "^tmux -L work", "tmux -L work")
    session = _session(observer.agent, [server, jobs.MCP_SERVER])
    early = _type_in_a_new_window(session, jobs.TSX, "{} >api.log 2>&1 </dev/null & exit")
    observer.ignore(jobs.MCP_SERVER.pids())
    session.sigkill()
    later = [
        _type_in_a_new_window(session, jobs.NPM_RUN_DEV, "{}"),
        _type_in_a_new_window(session, jobs.VITE, "{} >vite.log 2>&1 </dev/null & exit"),
        _type_in_a_new_window(session, jobs.HTTP_SERVER, "{} >http.log 2>&1 & exit"),
    ]
    observer.while_wanted("agent gone", [server, early, *later])


def _type_in_a_new_window(session, job, form):
    keys = ["send-keys", form.format(job.command), "Enter"]
    subprocess.run([*AGENTS_TMUX, "new-window", "-c", project.FOLDER, ";", *keys], check=True)
    session.wait_until(job.is_ready, job.name)
    return replace(job, name=f"a person's {job.name}")


def exit_hook(ending, observer):
    session = Session(Claude(session_end_hook=f'{HOOK} "$PPID"'), jobs.USUAL["claude"])
    for job in session.jobs:
        observer.pids(job)
    ending(session)
    expect_a_clean_up(observer, session)


def expect_a_clean_up(observer, session):
    session.wait_until(lambda: jobs.read_text(HOOK_LOG) and not waiters(), "the hook's pt to end")
    detached = [job for job in session.jobs if job.is_detached]
    observer.expect("the hook", ended=[job for job in session.jobs if job not in detached], spared=detached)
    observer.notes.append(jobs.read_text(HOOK_LOG))


def waiters():
    return [pid for pid, line in jobs.command_lines().items() if "hook --after" in line]


def _scenes():
    for agent in AGENTS:
        for name, ending in ENDINGS.items():
            yield agent, name, functools.partial(ended, ending)
        yield agent, "a person's tmux", persons_tmux
    yield "claude", "moved to background", moved_to_background
    for name in ("exit", "closed terminal"):
        yield "claude", f"hook on {name}", functools.partial(exit_hook, ENDINGS[name])
    yield "codex", "left with the daemon", left_with_the_daemon


SCENES = {f"{agent}, {name}": (agent, scene) for agent, name, scene in _scenes()}
