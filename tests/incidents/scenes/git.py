"""git, whose waits happen in its helper programs and hooks."""

import subprocess

from tests.incidents import peers
from tests.incidents.facts import connections_to, descendant_titled, logged, sleeps_in, text_of
from tests.incidents.launch import on_terminal, run, script
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL
from tests.incidents.registry import Staged, incident
from tests.support import sandbox
from tests.support.processes import alive, children, wait_until

NEEDS = ("git",)
COMMIT = ["git", "-C", "repo", "commit", "--allow-empty", "-m", "Release"]


def repository(**hooks):
    sandbox.write(".gitconfig", "[user]\nname = Dev\nemail = dev@example.test\n")
    subprocess.run(["git", "init", "-q", "repo"], check=True)
    for name, code in hooks.items():
        sandbox.write(f"repo/.git/hooks/{name.replace('_', '-')}", f"#!/bin/sh\n{code}\n", 0o755)


def fetching_from_a_silent_server(url, transport=None):
    repository()
    upstream = peers.upstream("silent")
    git = run("git", "git", "-C", "repo", "fetch", url)
    culprit = descendant_titled(git, transport) if transport else upstream
    return Staged(git, lambda: logged("upstream", "request") and connections_to(UPSTREAM) == 1, [culprit])


@incident("Its HTTP transport waits for a silent server.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def git_fetch_from_a_silent_http_server():
    return fetching_from_a_silent_server(f"{UPSTREAM_URL}app.git", "git-remote-http")


@incident("It waits for a silent git daemon.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def git_fetch_from_a_silent_daemon():
    return fetching_from_a_silent_server(f"git://127.0.0.1:{UPSTREAM}/app.git")


@incident("git's transport asks for a user name on a terminal that nobody watches.", "waiting_for_input")
def job_whose_git_is_at_a_credential_prompt():
    peers.upstream("unauthorized")
    job, shown = on_terminal(
        "bash", sandbox.write("build.sh", f"git clone {UPSTREAM_URL}app.git >build.log 2>&1; echo done")
    )
    asker = descendant_titled(job, "git-remote-http")
    return Staged(job, lambda: "Username for" in shown() and sleeps_in(asker, "wait_woken"), [asker])


@incident("git has ended, but a daemon that its hook left holds the pipe.", "waiting_on_child", "waiting_for_input")
def capture_of_git_whose_hook_left_a_daemon():
    repository(post_commit="setsid sleep 3600 & echo $! >../daemon.pid")
    caller = script("release", f"import subprocess; subprocess.run({COMMIT}, capture_output=True)")
    daemon = int(wait_until(lambda: text_of("daemon.pid"), "the daemon"))
    return Staged(caller, lambda: sleeps_in(caller, "poll") and not any(map(alive, children(caller))), [daemon])


@incident("Its pre-commit hook waits for a file lock that a backup holds.", "waiting_on_lock", words=("lint.lock",))
def git_commit_whose_hook_waits_for_a_lock():
    holder = peers.file_lock_holder("lint.lock")
    repository(pre_commit="flock ../lint.lock true")
    git = run("git", *COMMIT)
    waiter = descendant_titled(git, "flock")
    return Staged(git, lambda: sleeps_in(waiter, "lock"), [holder])
