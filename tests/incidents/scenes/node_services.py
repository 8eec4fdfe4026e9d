"""Node workers and tools, alone and under pm2, cluster or a pipe to tee."""

import json
import os

from tests.incidents import peers
from tests.incidents.facts import (
    accept_queue,
    connections_to,
    descendant_titled,
    logged,
    logged_pids,
    logs_again,
    sleeps_in,
    text_of,
    wait_for_listener,
)
from tests.incidents.launch import run, shell, small_disk
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL, WEB, steady_load
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.servers import REDIS, redis
from tests.support import sandbox
from tests.support.processes import alive, children, wait_until

NEEDS = ("node", "pm2-runtime", "redis-server")
SERVE = f"require('http').createServer((_, reply) => reply.end('ok')).listen({WEB}, '127.0.0.1')"
NOTIFIER = f"""
    const cache = require('net').connect({REDIS}, '127.0.0.1').resume()
    setInterval(() => cache.write('PING\\r\\n'), 1000)
    const delivered = reply => reply.resume().on('end', () => console.log('delivered'))
    require('http').request('{UPSTREAM_URL}hooks', {{method: 'POST'}}, delivered).end('{{"order": 7}}')
"""


def node(name, code):
    return run(name, "node", sandbox.write(f"{name}.js", code))


def under_pm2(code):
    apps = json.dumps({"apps": [{"script": sandbox.write("api.js", code), "restart_delay": 1500}]})
    return run(
        "pm2",
        "env",
        "PM2_DISABLE_VERSION_CHECK=true",
        "pm2-runtime",
        "--no-auto-exit",
        sandbox.write("apps.json", apps),
    )


@incident(
    "Its POST is never answered, while it pings Redis every second.", "waiting_on_network", words=UPSTREAM_ADDRESS
)
def node_with_a_pinged_redis_and_a_hung_post():
    redis()
    upstream = peers.upstream("silent")
    worker = node("notifier", NOTIFIER)
    return Staged(worker, lambda: logged("upstream", "request") and connections_to(REDIS) == 1, [upstream])


@incident("A pool thread waits for a name server that never answers.", "waiting_on_network", words=("53",))
def node_on_silent_dns():
    name_server = peers.silent_name_server()
    client = node("sync", "require('http').get('http://registry.test/')")
    return Staged(client, lambda: logged("dns", "query"), [name_server])


@incident(
    "Its script has ended, but left a daemon that holds its output's sockets.", "waiting_on_child", "waiting_for_input"
)
def node_exec_of_a_script_that_left_a_daemon():
    sandbox.write("server.js", SERVE)
    sandbox.write("up.sh", "nohup node server.js & echo $! >daemon.pid\necho started\n")
    caller = node("setup", "require('child_process').exec('sh up.sh', () => console.log('finished'))")
    daemon = int(wait_until(lambda: text_of("daemon.pid"), "the daemon"))
    wait_for_listener(WEB)
    return Staged(caller, lambda: not any(map(alive, children(caller))) and not logged("setup", "finished"), [daemon])


@incident("Every call gets 429, which it logs as logfmt through tee, with growing pauses.", "retrying")
def node_backing_off_behind_tee():
    upstream = peers.upstream("rate_limited")
    code = f"""
        for (let wait = 500; ; wait = Math.min(2 * wait, 8000)) {{
            const {{status}} = await fetch('{UPSTREAM_URL}v1/embeddings', {{method: 'POST', body: 'text'}})
            const now = new Date().toISOString()
            console.log(`ts=${{now}} level=warn msg="request failed" status=${{status}} backoff_ms=${{wait}}`)
            await new Promise(resume => setTimeout(resume, wait))
        }}
    """
    job = shell("job", f"node {sandbox.write('embed.mjs', code)} 2>&1 | tee embed.log >/dev/null")
    return Staged(descendant_titled(job, "embed.mjs"), lambda: logged("embed", "status=429") > 2, [None, upstream])


@incident("Its application throws at start for want of a setting, and is started again.", "crash_looping")
def pm2_with_an_app_that_cannot_start():
    manager = under_pm2("console.log('booting', process.pid); throw new Error('DATABASE_URL is not set')")
    return Staged(
        manager,
        lambda: logged("pm2", "booting") > 1 and logs_again("pm2", "booting"),
        lambda: [None, *children(manager), *logged_pids("pm2", r"booting (\d+)")],
    )


@incident("The disk is full under a spool file that it opens for each write.", "resource_exhausted")
def node_appending_to_a_full_disk():
    disk = small_disk("size=128k")
    code = """
        const failed = error => error && console.error(new Date().toISOString(), 'dropped events:', error.message)
        setInterval(() => require('fs').appendFile('data/spool', 'x'.repeat(70000), failed), 600)
    """
    return Staged(node("events", code), lambda: os.statvfs(disk).f_bavail == 0 and logs_again("events", "ENOSPC"))


@healthy("Its POST was answered, and it pings Redis every second.")
def node_with_a_pinged_redis_and_an_answered_post():
    redis()
    peers.upstream("ok", UPSTREAM)
    return Staged(node("notifier", NOTIFIER), lambda: logged("notifier", "delivered") and connections_to(REDIS) == 1)


@healthy("Its one application started once, and serves.")
def pm2_with_a_serving_app():
    manager = under_pm2(SERVE)
    wait_for_listener(WEB)
    return Staged(manager, steady_load())


@healthy("It hands connections to two workers over their channels, and no client has come.")
def node_cluster_at_rest():
    code = f"const cluster = require('cluster')\nif (cluster.isPrimary) [1, 2].map(() => cluster.fork())\nelse {SERVE}"
    primary = node("cluster", code)
    return Staged(primary, lambda: accept_queue(WEB) == 0 and len(children(primary)) == 2)


@healthy("Its program failed once, and it waits for a file to change.")
def node_watching_after_a_failed_run():
    watcher = run("watch", "node", "--watch", sandbox.write("src/app.js", "undefined.render()"))
    return Staged(watcher, lambda: logged("watch", "Failed running") and sleeps_in(watcher, "poll"))
