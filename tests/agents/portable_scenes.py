"""Each real agent, seen through the portable host. Scenes have the form of those in scenes.py."""

import functools

from tests.agents import jobs
from tests.agents.agents import AGENTS
from tests.agents.session import Session
from tests.support import cli, hosts, processes


def ended(host, observer):
    """Its verdicts stay out of the table, which is the Linux host's."""
    agent = observer.agent
    session = Session(AGENTS[agent], jobs.USUAL[agent], headless=agent == "codex")
    hosts.use(host)
    observer.while_wanted("living", session.jobs)
    listed_while_wanted = sum(bool(verdict.rows) for verdict in observer.verdicts)
    session.sigkill()
    left = observer.once_over(session.jobs)
    observer.faults += [f"{verdict}, though vetoes are hidden" for verdict in left.values() if verdict.action == "kill"]
    marked = [job for job in left if left[job].sighting.launcher]
    cli.pt("kill", "--started-by", agent, "--yes", "--min-age", "0", expect=0)
    observer.expect("pt kill --started-by", ended=marked, spared=())
    observer.notes.append(
        f"{listed_while_wanted} of {len(session.jobs)} jobs were listed while it ran; it left {len(left)}, "
        f"of which {len(marked)} bore its marker"
    )
    observer.verdicts.clear()
    observer.recordings.clear()


def under_a_run(host, observer):
    hosts.use(host)
    agent = observer.agent
    session = Session(AGENTS[agent], jobs.USUAL[agent], headless=agent == "codex", under_run=True)
    # Codex passes few variables on to its MCP servers, and macOS shows none of a shell that only sleeps.
    unmarked = {("codex", jobs.MCP_SERVER.name), (agent, "polling loop")}
    marked = [job for job in session.jobs if (agent, job.name) not in unmarked and observer.pids(job)]
    session.sigkill()
    session.wait_until(lambda: not processes.alive(session.run_pid), "pt run to end")
    observer.expect("pt run", ended=marked, spared=())


def _scenes():
    yield "claude", "portable host", functools.partial(ended, "portable")
    for agent in AGENTS:
        yield agent, "portable host as on a Mac", functools.partial(ended, "mac")
        yield agent, "portable pt run as on a Mac", functools.partial(under_a_run, "mac")


SCENES = {f"{agent}, {name}": (agent, scene) for agent, name, scene in _scenes()}
