"""Jobs under make, npm, xargs and timeout, whose waits happen several processes down."""

import json
import os

from tests.incidents import peers
from tests.incidents.facts import (
    computes,
    connections_to,
    descendant_titled,
    logged,
    logs_again,
    sleeps_in,
    title,
    wait_for_listener,
)
from tests.incidents.launch import run, shell
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL, WEB, steady_load
from tests.incidents.registry import Staged, healthy, incident
from tests.support import sandbox
from tests.support.processes import children, descendants, wait_until

NEEDS = ("make", "npm", "node", "xargs", "timeout", "wget", "curl", "gzip", "flock", "git")


def make(rules):
    sandbox.write("Makefile", "\n".join(rules) + "\n")
    return run("make", "make", "-j2")


def npm(command):
    sandbox.write("package.json", json.dumps({"name": "shop", "scripts": {"start": command}}))
    return run("npm", "npm", "--offline", "--no-update-notifier", "start")


@incident("A sub-make's wget, under timeout, is never answered.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def make_on_a_hung_wget():
    peers.upstream("silent")
    sandbox.write("vendor/Makefile", f"sdk.tar: ; timeout 1h wget {UPSTREAM_URL}sdk.tar && touch $@\n")
    build = make(["all: docs deps", "docs: ; echo built docs", "deps: ; $(MAKE) -C vendor"])
    wget = wait_until(lambda: [pid for pid in descendants(build) if title(pid).startswith("wget")], "wget")
    return Staged(build, lambda: logged("upstream", "request") and connections_to(UPSTREAM) == 1, wget)


@incident("One of its downloads is never answered; the rest are done.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def xargs_with_one_hung_download():
    peers.upstream("silent")
    peers.upstream("ok", WEB)
    urls = [f"http://127.0.0.1:{UPSTREAM if n == 3 else WEB}/part-{n}\n" for n in range(9)]
    batch = run("fetch", "xargs", "-P3", "-n1", "-a", sandbox.write("urls", "".join(urls)), "curl", "-sS")
    return Staged(batch, lambda: logged("fetch", "ok") == 8 and len(children(batch)) == 1, lambda: children(batch))


@incident("Its script's Node runs flock, which waits behind a backup.", "waiting_on_lock", words=("cache.lock",))
def npm_script_behind_a_file_lock():
    holder = peers.file_lock_holder("cache.lock")
    sandbox.write("build.js", "require('child_process').execFile('flock', ['cache.lock', 'true'], console.log)")
    job = npm("node build.js && echo built")
    waiter = descendant_titled(job, "flock cache.lock")
    return Staged(job, lambda: sleeps_in(waiter, "lock"), [holder])


@incident("It opens a named pipe for its dump, and the reader has already failed.", "blocked_on_output")
def backup_into_a_fifo_without_a_reader():
    code = "mkfifo dump.fifo\nuploader --from dump.fifo &\ntar cf dump.fifo backup.sh\necho done"
    job = shell("backup", code)
    tar = descendant_titled(job, "tar cf")
    return Staged(job, lambda: sleeps_in(tar, "wait_for_partner", "fifo_open") and logged("backup", "not found"), [tar])


@incident("It repeats git add, which a stale index.lock fails every time.", "retrying", "looping")
def script_retrying_git_on_a_stale_index_lock():
    code = "git init -q repo; cd repo; touch .git/index.lock notes\nuntil git add notes; do sleep 1; done"
    return Staged(shell("autosave", code), lambda: logs_again("autosave", "index.lock': File exists"))


@healthy("Both of its job slots compress, and a third target waits for one.")
def make_with_every_slot_busy():
    os.truncate(sandbox.write("disk.img", ""), 2**40)
    build = make(["all: a.gz b.gz c.gz", "%.gz: ; nice gzip <disk.img >$@"])
    gzip = wait_until(lambda: next((one for one in descendants(build) if title(one) == "gzip"), None), "gzip")
    return Staged(build, lambda: computes(gzip) and not os.path.exists("c.gz"))


@healthy("It starts short jobs three at a time, and each succeeds.")
def xargs_working_through_a_list():
    peers.upstream("ok")
    items = sandbox.write("items", "".join(f"{n}\n" for n in range(9999)))
    step = f'curl -fsS -o /dev/null {UPSTREAM_URL}$0 && sleep 1 && echo "warmed $0"'
    return Staged(run("warm", "xargs", "-P3", "-n1", "-a", items, "sh", "-c", step), lambda: logs_again("warm", "warm"))


@healthy("Its server, two processes down, answers a steady load.")
def npm_start_with_a_serving_app():
    sandbox.write("app.js", f"require('http').createServer((_, reply) => reply.end('ok')).listen({WEB}, '127.0.0.1')")
    job = npm("node app.js")
    wait_for_listener(WEB)
    return Staged(job, steady_load())


@healthy("It holds its lock, and pauses as planned between two steps of a rollout.")
def rollout_between_two_steps():
    code = "date '+%F %T canary deployed, 0 errors; baking for 10 minutes'\nsleep 600\necho promoted"
    job = run("rollout", "flock", "rollout.lock", "timeout", "1h", "bash", sandbox.write("rollout.sh", code))
    pause = descendant_titled(job, "sleep 600")
    return Staged(job, lambda: sleeps_in(pause, "nanosleep"))


@healthy("Three workers take turns at one lock, so each mostly waits, and all advance.")
def workers_taking_turns_at_a_lock():
    code = 'for n in {1..9999}; do flock ledger.lock sleep 0.4; echo "posted batch $n"; done'
    first, *_ = (shell(name, code) for name in ("first", "second", "third"))
    return Staged(first, lambda: logs_again("first", "posted"))
