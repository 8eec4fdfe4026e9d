"""SQLite, whose busy handler sleeps and tries again, so that the kernel shows no waiter."""

import sqlite3
from contextlib import closing

from tests.incidents.facts import logged, logs_again, sleeps_in
from tests.incidents.launch import ready_script
from tests.incidents.peers import open_transaction
from tests.incidents.registry import Staged, healthy, incident

CONNECT = "import sqlite3; db = sqlite3.connect('app.db', timeout=3600, isolation_level=None); print('ready')\n"
INSERT = "db.execute('INSERT INTO jobs VALUES (1)'); print('saved job')"


def writer_behind(holder):
    writer = ready_script("writer", CONNECT + INSERT)
    return Staged(writer, lambda: sleeps_in(writer, "nanosleep") and not logged("writer", "saved"), [holder])


def steady_writer(name):
    return ready_script(name, f"{CONNECT}while True: {INSERT}; time.sleep(0.05)")


@incident("Another writer's transaction is open, with a rollback journal.", "waiting_on_lock", words=("app.db",))
def sqlite_writer_behind_a_writer():
    return writer_behind(open_transaction("delete"))


@incident("Another writer's transaction is open, in WAL mode.", "waiting_on_lock", words=("app.db",))
def sqlite_writer_behind_a_writer_in_wal_mode():
    return writer_behind(open_transaction("wal"))


@incident("It cannot commit while a reader's transaction is open.", "waiting_on_lock", words=("app.db",))
def sqlite_writer_behind_a_reader():
    return writer_behind(open_transaction("delete", "BEGIN"))


@healthy("Two writers take turns in short transactions.")
def sqlite_with_two_brief_writers():
    with closing(sqlite3.connect("app.db")) as db:
        db.execute("CREATE TABLE jobs (n)")
    first, _ = steady_writer("first"), steady_writer("second")
    return Staged(first, lambda: logs_again("first", "saved") and logs_again("second", "saved"))


@healthy("In WAL mode, a reader's open transaction holds no writer up.")
def sqlite_writer_beside_a_reader_in_wal_mode():
    open_transaction("wal", "BEGIN")
    return Staged(steady_writer("writer"), lambda: logs_again("writer", "saved"))
