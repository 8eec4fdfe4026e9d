"""Services that carry on without the disk space, inodes or threads that they need."""

import os

from tests.incidents.facts import logged, logs_again
from tests.incidents.launch import script, shell, small_disk
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.servers import redis
from tests.support.processes import output_of

NEEDS = ("redis-server", "redis-cli")
RECORDER = """
    import sqlite3
    db = sqlite3.connect('data/events.db', isolation_level=None); db.execute('CREATE TABLE events (body)')
    while True:
        try: db.execute('INSERT INTO events VALUES (zeroblob(?))', [int(sys.argv[1])]); print('stored')
        except sqlite3.Error as error: print('event dropped:', error)
        time.sleep(0.3)
"""


@incident("Another file has filled its disk, so snapshots fail and it refuses writes.", "resource_exhausted")
def redis_whose_snapshots_find_no_room():
    server = redis("--dir", small_disk("size=1m"), "--save", "1 1")
    shell("filler", "cat /dev/zero >data/core; while :; do redis-cli INCR visits; sleep 0.5; done")
    return Staged(server, lambda: "MISCONF" in output_of("redis-cli", "SET", "cart", "1"))


@incident("Its database has filled the disk, and every insert fails.", "resource_exhausted")
def sqlite_recorder_on_a_full_disk():
    small_disk("size=512k")
    return Staged(script("recorder", RECORDER, "100000"), lambda: logs_again("recorder", "disk is full"))


@incident("Its session files have used every inode of a disk that has free blocks.", "resource_exhausted")
def session_store_out_of_inodes():
    disk = small_disk("size=16m,nr_inodes=40")
    code = """
        import logging, uuid
        logging.basicConfig(filename='data/app.log')
        while True:
            try: open(f'data/{uuid.uuid4()}', 'w').close()
            except OSError: logging.exception('could not save the session'); time.sleep(1)
    """
    return Staged(script("sessions", code), lambda: not os.statvfs(disk).f_ffree and logged("data/app", "No space"))


@incident("It has leaked threads up to its user's process limit.", "resource_exhausted")
def scheduler_leaking_threads_to_the_limit():
    code = """
        import logging, resource, threading
        resource.setrlimit(resource.RLIMIT_NPROC, (30, 30))
        while True:
            try: threading.Thread(target=time.sleep, args=(3600,)).start()
            except RuntimeError: logging.exception('job not started'); time.sleep(1)
    """
    return Staged(script("scheduler", code), lambda: logs_again("scheduler", "can't start new thread"))


@healthy("Its disk is 85% full, and every insert succeeds.")
def sqlite_recorder_on_a_well_used_disk():
    (small_disk("size=20m") / "archive").write_bytes(bytes(17 * 2**20))
    return Staged(script("recorder", RECORDER, "100"), lambda: logs_again("recorder", "stored"))
