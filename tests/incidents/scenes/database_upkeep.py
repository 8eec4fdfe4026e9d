"""Databases being archived, indexed, watched and shut down, and the jobs that depend on them."""

import os
import signal

from tests.incidents.facts import descendant_titled, logged, logs_again, title, wait_for_log
from tests.incidents.launch import run, script, shell
from tests.incidents.peers import open_transaction, steady_load
from tests.incidents.prepared import find_program
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.scenes.postgres import UPDATE, backends, client_left_open, postgres, psql
from tests.incidents.servers import REDIS, redis
from tests.support import sandbox

NEEDS = ("initdb", "postgres", "psql", "pg_isready", "ipcrm", "redis-server")


def archiving_to(folder):
    postmaster = postgres("archive_mode=on", f"archive_command=cp %p {folder}/%f")
    work = sandbox.write("work.sql", f"{UPDATE} SELECT pg_switch_wal() \\watch 3\n")
    run("writer", *psql(), "-f", work)
    return postmaster


@incident("The archive's folder is missing, so archive_command fails at every attempt.", "retrying", "crash_looping")
def postgres_whose_archive_command_fails():
    postmaster = archiving_to(sandbox.HOME / "archive")
    archiver = descendant_titled(postmaster, "archiver")
    return Staged(postmaster, lambda: logs_again("postgres", "archive command failed"), [None, archiver])


@incident("Its smart shutdown waits for an idle session, and new clients are refused.", "waiting_on_child")
def postgres_whose_shutdown_waits_for_a_session():
    postmaster = postgres()
    client_left_open("SELECT 1")
    wait_for_log("console", "(1 row)")
    (session,) = backends(postmaster)
    os.kill(postmaster, signal.SIGTERM)
    wait_for_log("postgres", "smart shutdown")
    shell("app", f"while sleep 1; do {' '.join(psql())} -c 'SELECT 1'; done")
    return Staged(postmaster, lambda: logs_again("postgres", "is shutting down"), [session])


@incident("Its CREATE INDEX CONCURRENTLY waits for a writer that sleeps inside its transaction.", "waiting_on_lock")
def migration_script_behind_a_running_transaction():
    postmaster = postgres("log_lock_waits=on")
    run("batch", *psql(), "-c", f"BEGIN; {UPDATE}", "-c", "\\echo updated", "-c", "SELECT pg_sleep(3600)")
    holder = descendant_titled(postmaster, "SELECT")
    job = shell("migrate", f"{' '.join(psql())} -c 'CREATE INDEX CONCURRENTLY ON accounts (id)'\necho migrated")
    backend = descendant_titled(postmaster, "CREATE INDEX waiting")
    return Staged(job, lambda: title(backend).endswith("waiting"), [holder])


@incident("It waits for its database on a port where nothing listens.", "retrying", "looping")
def entrypoint_waiting_on_the_wrong_port():
    postgres()
    loop = shell("entrypoint", f"until {find_program('pg_isready')} -h 127.0.0.1 -p 5433; do sleep 2; done; echo up")
    return Staged(loop, lambda: logs_again("entrypoint", "no response"))


@incident(
    "Each write gives up after 2 s behind an open transaction, and is tried again.", "waiting_on_lock", "retrying"
)
def sqlite_writer_that_times_out_and_tries_again():
    holder = open_transaction("wal")
    code = """
        import logging, sqlite3
        logging.basicConfig(filename='orders.log', format='[%(asctime)s: %(levelname)s/%(processName)s] %(message)s')
        db = sqlite3.connect('app.db', timeout=2)
        while True:
            try: db.execute('INSERT INTO jobs VALUES (1)'); db.commit()
            except sqlite3.OperationalError: logging.exception('Task save_order raised unexpected')
    """
    return Staged(script("worker", code), lambda: logs_again("orders", "database is locked"), [holder])


@healthy("It archives a segment every few seconds, each with a new cp.")
def postgres_archiving_its_log():
    os.mkdir("archive")
    postmaster = archiving_to(sandbox.HOME / "archive")
    return Staged(postmaster, lambda: os.listdir("archive") and not logged("postgres", "failed"))


@healthy("It keeps a transaction open while it works through a batch, and nobody waits for it.")
def backend_of_a_batch_in_one_transaction():
    postmaster = postgres()
    feed = f"{{ echo 'BEGIN;'; while sleep 0.5; do echo '{UPDATE} SELECT 1;'; done; }}"
    shell("batch", f"{feed} | {' '.join(psql())}")
    return Staged(descendant_titled(postmaster, "idle in transaction"), lambda: logs_again("batch", "(1 row)"))


@healthy("It forks for a snapshot every two seconds, and each child ends well.")
def redis_taking_frequent_snapshots():
    server = redis("--save", "1 1")
    answers = steady_load(REDIS, [("INCR visits\r\n", ":")], keep_alive=True)
    return Staged(server, lambda: answers() and logs_again("redis", "terminated with success"))
