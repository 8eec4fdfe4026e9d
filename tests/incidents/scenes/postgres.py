"""PostgreSQL, asked about by a backend, its client or the postmaster."""

import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.incidents.facts import computes, descendant_titled, logged, logs_again, sleeps_in, title, wait_for_log
from tests.incidents.launch import run, shell
from tests.incidents.peers import steady_load
from tests.incidents.prepared import PREPARED, find_program
from tests.incidents.registry import Staged, healthy, incident
from tests.support import sandbox
from tests.support.processes import children, wait_until

NEEDS = ("initdb", "postgres", "psql", "pgbench", "pg_dump", "pg_receivewal", "ipcrm")
PORT = 5432
OVER_TCP, OVER_UNIX_SOCKET = "127.0.0.1", str(sandbox.HOME)
UPDATE = "UPDATE accounts SET balance = balance + 1 WHERE id = 1;"
SHARED_MEMORY_LINE = 6  # of postmaster.pid


def psql(host=OVER_TCP):
    return [find_program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-h", host, "postgres"]


def postgres(*settings):
    shutil.copytree(PREPARED / "cluster", "cluster")
    sandbox.write(
        "cluster/pg_hba.conf",
        "host all guest 127.0.0.1/32 password\nhost all all 127.0.0.1/32 trust\nlocal all all trust\n",
    )
    flags = [f"--{setting}" for setting in ("fsync=off", "shared_buffers=2MB", *settings)]
    postmaster = run(
        "postgres", find_program("postgres"), "-D", "cluster", "-h", OVER_TCP, "-k", OVER_UNIX_SOCKET, *flags
    )
    wait_for_log("postgres", "ready to accept connections")
    # Its System V segment would outlive the sandbox. Marked so, it goes with its last user.
    segment = Path("cluster/postmaster.pid").read_text().splitlines()[SHARED_MEMORY_LINE].split()[1]
    subprocess.run(["ipcrm", "-m", segment], check=True)
    subprocess.run([*psql(), "-c", "CREATE TABLE accounts AS SELECT 1 AS id, 0 AS balance"], check=True)
    wait_until(lambda: not backends(postmaster), "the first backend to end")
    return postmaster


def backends(postmaster):
    return [child for child in children(postmaster) if title(child).startswith("postgres: dev postgres")]


def client_left_open(statements):
    """A psql that runs these, and waits for more."""
    return run("console", *psql(), "-c", statements, "-f", "-", stdin=subprocess.PIPE)


def startup_message(user):
    body = f"\0\3\0\0user\0{user}\0database\0postgres\0\0"
    return struct.pack("!I", len(body) + 4).decode("latin-1") + body


class Blocked(NamedTuple):
    postmaster: int
    holder: int
    client: int
    backend: int

    def asked_of(self, pid):
        def holds():
            return title(self.backend).endswith("waiting") and title(self.holder).endswith("idle in transaction")

        return Staged(pid, holds, [self.holder])


def blocked(held, wanted, host=OVER_TCP):
    postmaster = postgres()
    client_left_open(f"BEGIN; {held}")
    holder = descendant_titled(postmaster, "idle in transaction")
    client = run("job", *psql(host), "-c", wanted)
    return Blocked(postmaster, holder, client, descendant_titled(postmaster, " waiting"))


def on_a_row_lock():
    return blocked(UPDATE, UPDATE)


def on_a_table_lock():
    return blocked("LOCK TABLE accounts", "SELECT * FROM accounts", OVER_UNIX_SOCKET)


@incident("Its UPDATE waits for a row that an idle transaction has changed.", "waiting_on_lock")
def postgres_backend_on_a_row_lock():
    scene = on_a_row_lock()
    return scene.asked_of(scene.backend)


@incident("Its backend waits for a row that an idle transaction has changed.", "waiting_on_lock", "waiting_on_network")
def psql_on_a_row_lock():
    scene = on_a_row_lock()
    return scene.asked_of(scene.client)


@incident("A backend waits for a row that an idle transaction has changed.", "waiting_on_lock")
def postmaster_with_a_row_lock():
    scene = on_a_row_lock()
    return scene.asked_of(scene.postmaster)


@incident("Its SELECT waits for a table that an idle transaction has locked.", "waiting_on_lock")
def postgres_backend_on_a_table_lock():
    scene = on_a_table_lock()
    return scene.asked_of(scene.backend)


@incident("Its backend, over a Unix socket, waits for a locked table.", "waiting_on_lock", "waiting_on_network")
def psql_on_a_table_lock():
    scene = on_a_table_lock()
    return scene.asked_of(scene.client)


@incident("An ALTER TABLE waits for an idle transaction, and a SELECT queues behind it.", "waiting_on_lock")
def postmaster_with_a_queue_for_a_table_lock():
    scene = blocked("SELECT * FROM accounts", "ALTER TABLE accounts ADD note text")
    run("report", *psql(), "-c", "SELECT * FROM accounts")
    descendant_titled(scene.postmaster, "SELECT waiting")
    return scene.asked_of(scene.postmaster)


@incident("Idle clients hold all its connections, and new ones are turned away.", "resource_exhausted", "saturated")
def postgres_with_too_many_clients():
    postmaster = postgres("max_connections=4", "superuser_reserved_connections=0")
    for _ in range(4):
        client_left_open("SELECT 1")
    wait_until(lambda: logged("console", "(1 row)") == 4, "every connection to be taken")
    steady_load(PORT, [(startup_message("dev"), "too many clients")])
    return Staged(postmaster, lambda: logs_again("postgres", "too many clients"))


@healthy("No client has come.")
def postgres_idle():
    postmaster = postgres()
    return Staged(postmaster, lambda: not backends(postmaster) and sleeps_in(postmaster, "select", "poll"))


@healthy("A pool's connections are idle, outside any transaction.")
def postgres_with_an_idle_pool():
    postmaster = postgres()
    for _ in range(4):
        client_left_open("SELECT 1")
    return Staged(postmaster, lambda: sum(title(backend).endswith(" idle") for backend in backends(postmaster)) == 4)


@healthy("Three clients update one row in short transactions.")
def postgres_under_load():
    postmaster = postgres()
    work = sandbox.write("work.sql", f"BEGIN;\n{UPDATE}\nCOMMIT;\n")
    flags = "--no-vacuum", "--client=3", "--rate=30", "--time=3600", "--progress=1", "--file", work
    run("pgbench", find_program("pgbench"), "-h", OVER_TCP, *flags, "postgres")
    return Staged(postmaster, lambda: logs_again("pgbench", " tps"))


@healthy("It turns away a client whose password is wrong.", clients_fail_to_log_in=True)
def postgres_whose_clients_fail_to_log_in():
    postmaster = postgres()
    wrong_password = "p\0\0\0\x0awrong\0"
    return Staged(postmaster, steady_load(PORT, [(startup_message("guest") + wrong_password, "authentication failed")]))


@incident("Its migration waits for an advisory lock that an idle session holds.", "waiting_on_lock")
def migration_behind_an_advisory_lock():
    postmaster = postgres()
    client_left_open("SELECT pg_advisory_lock(7)")
    wait_for_log("console", "(1 row)")
    (holder,) = backends(postmaster)
    client = run("migrate", *psql(), "-c", "SELECT pg_advisory_lock(7)")
    backend = descendant_titled(postmaster, "SELECT waiting")
    return Staged(client, lambda: title(backend).endswith("waiting") and title(holder).endswith(" idle"), [holder])


@incident("Its pg_dump waits for a table that an idle transaction has locked.", "waiting_on_lock")
def dump_script_behind_a_table_lock():
    postmaster = postgres()
    client_left_open("BEGIN; LOCK TABLE accounts")
    holder = descendant_titled(postmaster, "idle in transaction")
    job = shell("dump", f"{find_program('pg_dump')} -h {OVER_UNIX_SOCKET} postgres | gzip >dump.gz; echo done")
    return Blocked(postmaster, holder, job, descendant_titled(postmaster, " waiting")).asked_of(job)


@incident("A commit waits for a synchronous standby that is not connected.", "waiting_on_network")
def postgres_without_its_synchronous_standby():
    postmaster = postgres("synchronous_standby_names=standby", "synchronous_commit=local")
    run("job", *psql(), "-c", "SET synchronous_commit = on", "-c", UPDATE)
    backend = descendant_titled(postmaster, "waiting for")
    return Staged(postmaster, lambda: "waiting for" in title(backend), [None, backend])


@healthy("It waits for a long query, which its backend is computing.")
def psql_in_a_long_query():
    postmaster = postgres()
    client = run("report", *psql(), "-c", "SELECT count(*) FROM (SELECT generate_series(1, 1e12)) AS numbers")
    backend = descendant_titled(postmaster, "SELECT")
    return Staged(client, lambda: computes(backend))


@healthy("It streams the log of a server on which nothing is written.")
def wal_receiver_of_a_quiet_server():
    postmaster = postgres()
    Path("cluster/pg_hba.conf").write_text("local replication all trust\n")
    os.kill(postmaster, signal.SIGHUP)
    wait_for_log("postgres", "reloading configuration")
    os.mkdir("wal")
    receiver = run("receiver", find_program("pg_receivewal"), "-h", OVER_UNIX_SOCKET, "-D", "wal")
    sender = descendant_titled(postmaster, "streaming")
    return Staged(receiver, lambda: "streaming" in title(sender))
