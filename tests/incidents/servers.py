"""Starts the real servers that scenes of several themes share. Each call returns once the server is serving."""

from tests.incidents.facts import logged, wait_for_listener, wait_for_log
from tests.incidents.launch import SPECIMENS, run
from tests.incidents.peers import WEB
from tests.support import sandbox
from tests.support.processes import wait_until

WORKERS = 2
REDIS = 6379


def gunicorn(*flags, address=WEB, after_boot="pass", **options):
    """Its workers have no time limit, so that an incident lasts."""
    hook = f"import os, threading\ndef post_worker_init(worker):\n    worker.log.info('Booted'); {after_boot}\n"
    bind = f"unix:{address}" if isinstance(address, str) else f"127.0.0.1:{address}"
    settings = ["--config", sandbox.write("hooks.py", hook), "--pythonpath", SPECIMENS, "--access-logfile", "-"]
    settings += ["--bind", bind, "--workers", WORKERS, "--timeout", 0]
    master = run("gunicorn", "gunicorn", *settings, *flags, "shop:app", **options)
    wait_until(lambda: logged("gunicorn", "Booted") >= WORKERS, "gunicorn's workers")
    wait_for_listener(address)
    return master


def redis(*flags):
    pid = run("redis", "redis-server", "--bind", "127.0.0.1", "--port", REDIS, "--save", "", *flags)
    wait_for_log("redis", "Ready to accept")
    return pid
