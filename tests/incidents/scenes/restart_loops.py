"""Hand-made loops that start a program again whenever it ends."""

import sys

from tests.incidents import peers
from tests.incidents.facts import logs_again, wait_for_listener
from tests.incidents.launch import run, script
from tests.incidents.peers import WEB
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.servers import REDIS, redis
from tests.support import sandbox
from tests.support.processes import descendants

NEEDS = ("node", "redis-server", "gunicorn")
NODE_KEEPER = """
const start = () => require('child_process').spawn(process.argv[2], process.argv.slice(3), {stdio: 'inherit'})
    .on('exit', () => setTimeout(start, 1500))
start()
"""


@incident("Its http.server exits every 3 s, because another server holds the port.", "crash_looping")
def python_keeper_of_a_server_on_a_taken_port():
    holder = peers.upstream("ok", WEB)
    code = f"""
        import subprocess
        while True: subprocess.call([sys.executable, '-m', 'http.server', '-b', '127.0.0.1', '{WEB}']); time.sleep(3)
    """
    return Staged(script("keeper", code), lambda: logs_again("keeper", "Address already in use"), [holder])


@incident("Its Redis exits every second, because an old one holds the port.", "crash_looping")
def until_loop_of_a_redis_on_a_taken_port():
    holder = redis()
    loop = sandbox.write("keep.sh", f"until redis-server --bind 127.0.0.1 --port {REDIS}; do sleep 1; done")
    return Staged(run("keeper", "sh", loop), lambda: logs_again("keeper", "Address already in use"), [holder])


@incident("Its gunicorn tries a taken port for 5 s, exits, and is started again.", "crash_looping", "retrying")
def restart_loop_of_a_gunicorn_on_a_taken_port():
    holder = peers.upstream("ok", WEB)
    wait_for_listener(WEB)
    loop = f"while :; do gunicorn -b 127.0.0.1:{WEB} wsgiref.simple_server:demo_app; sleep 2; done"
    keeper = run("keeper", "sh", sandbox.write("keep.sh", loop))
    return Staged(keeper, lambda: logs_again("keeper", "in use"), [holder])


@incident("Its worker dies at start for want of a setting.", "crash_looping", words=("DATABASE_URL",))
def node_keeper_of_a_worker_without_a_setting():
    worker = sandbox.write("worker.py", "import os\nurl = os.environ['DATABASE_URL']\n")
    keeper = run("keeper", "node", sandbox.write("keeper.js", NODE_KEEPER), sys.executable, worker)
    return Staged(keeper, lambda: logs_again("keeper", "KeyError"), lambda: [None, *descendants(keeper)])


@healthy("It runs a short job every 1.5 s, which succeeds.")
def node_keeper_of_a_job_that_succeeds():
    job = sandbox.write("job.py", "print('sync finished: 503 rows in 429 ms, 0 errors, max_retries=3')\n")
    keeper = run("keeper", "node", sandbox.write("keeper.js", NODE_KEEPER), sys.executable, job)
    return Staged(keeper, lambda: logs_again("keeper", "finished"))
