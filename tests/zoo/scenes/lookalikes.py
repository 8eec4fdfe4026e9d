"""Ordinary wanted jobs, invented to meet a ground for a kill."""

import os
import shlex
import signal

from tests.support import processes, sandbox
from tests.support.processes import cpu_ticks
from tests.zoo.registry import wanted
from tests.zoo.scenes.misbehaving import waits_in
from tests.zoo.scenes.servants import HANG
from tests.zoo.scenes.servers import vite_command
from tests.zoo.stage import DEAD_PIPE, NULL

PTRACE_ATTACH = 16
DOUBLE_FORK = "if os.fork(): os._exit(0)\nos.setsid()\nif os.fork(): os._exit(0)\n"


def forks_away(s, code, stdio=NULL):
    """The daemon can be ready before its parents have exited. The second of those leads the session."""

    def survivors():
        return [pid for pid in s.strays() if (fields := processes.stat_fields(pid)) and int(fields[3]) != pid]

    s.wait_for_exit(s.left(s.python(code), stdio, stdin=NULL))
    return processes.wait_until(survivors, "the parents to exit")


@wanted("pool")
def pool_with_a_worker_that_waits_for_its_alarm(s):
    code = """
        import multiprocessing
        reader, writer = os.pipe(); gate = multiprocessing.Semaphore(0)
        if not os.fork(): os.read(reader, 1)
        if not os.fork():
            signal.signal(signal.SIGALRM, lambda *_: open("backup", "w")); signal.alarm(600)
            ready(); gate.acquire()
        os._exit(0)
    """
    s.wait_for_exit(s.left(s.python(code)))
    s.settle(*s.strays())
    return s.strays()


@wanted("pool")
def double_forked_daemon_with_a_pool(s):
    return forks_away(s, DOUBLE_FORK + "import multiprocessing; pool = multiprocessing.Pool(2); rest()")


@wanted("pool")
def double_forked_daemon_with_a_queue(s):
    return forks_away(s, "import multiprocessing; queue = multiprocessing.Queue()\n" + DOUBLE_FORK + "rest()")


@wanted("pool")
def double_forked_daemon_waiting_on_its_own_queue(s):
    code = """
import multiprocessing, threading
queue = multiprocessing.Queue(); threading.Timer(600, queue.put, ["backup"]).start(); ready(); queue.get()"""
    return forks_away(s, DOUBLE_FORK + code)


@wanted("pool")
def worker_started_to_outlive_its_launcher(s):
    code = """
        import multiprocessing
        def later(): rest(); open("backup", "w")
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=later).start(); os._exit(0)
    """
    return forks_away(s, code, "job.log")


@wanted("homeless")
def silent_daemon_whose_folder_was_removed(s):
    job = s.left(s.python("rest()"), NULL)
    s.remove_folder()
    return job


@wanted("homeless")
def script_that_moved_on_from_a_removed_folder(s):
    job = s.left("(cd / && sleep 600 && touch /tmp/backup); true", stdin=NULL, until="sleep")
    s.remove_folder()
    return job


@wanted("queued")
def job_waiting_for_a_lock(s):
    s.owned(["flock", "lock", "sleep", "600"], until="sleep")
    return s.left(["flock", "lock", "touch", "backup"], until=waits_in("lock"))


@wanted("queued")
def job_with_input_still_to_read(s):
    feed, writer = os.pipe()
    os.write(writer, b"600\n" * 9)
    os.close(writer)
    job = s.left(f"exec <&{feed}; while read n; do sleep $n; touch part; done", pass_fds=[feed], until="sleep")
    os.close(feed)
    return job


@wanted("queued")
def consumer_of_a_message_queue(s):
    code = """
        import ctypes
        libc = ctypes.CDLL(None)
        ready(); libc.msgrcv(libc.msgget(0, 0o1600), ctypes.create_string_buffer(64), 8, 0, 0)
    """
    return s.left(["unshare", "-ri", *s.python(code)], until=waits_in("msgrcv"))  # leaves no queue behind


@wanted("queued")
def job_watching_for_another_to_end(s):
    other = s.owned(["sleep", "600"], until="sleep")
    return s.left(s.python(f"other = os.pidfd_open({other}); ready(); select.select([other], [], [])"))


@wanted("queued")
def leak_that_someone_is_debugging(s):
    job = s.left(s.python("import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1)); rest()"))  # for Yama
    sandbox.check_call(sandbox.libc.ptrace(PTRACE_ATTACH, job, 0, 0), "ptrace")
    s.wait(job, lambda pid: processes.state(pid) == "t")
    return job


@wanted("futile", burns_cpu=True)
def log_follower_without_a_pause_left_at_logout(s):
    s.write("app.log", "")
    code = "log = open('app.log'); ready()\nwhile True:\n if 'ERROR' in log.readline(): open('alert', 'w')"
    return s.logout(s.python(code))


@wanted("futile", burns_cpu=True)
def timed_job_whose_key_watcher_spins(s):
    code = """
        import asyncio
        async def main():
            asyncio.get_running_loop().add_reader(0, os.read, 0, 1); ready()
            await asyncio.sleep(600); open("backup", "w")
        asyncio.run(main())
    """
    return s.left(s.python(code))


@wanted("computing")
def computation_that_yields_most_of_its_time(s):
    code = """
        ready()
        while True:
            until = time.process_time() + 0.01
            while time.process_time() < until: sum(range(1000))
            time.sleep(0.09)
    """
    return s.left(s.python(code))


@wanted("computing")
def paused_computation(s):
    job = s.left(s.python("ready(); sum(range(10**13))"))
    s.wait(job, lambda pid: cpu_ticks([pid]) > 210)
    os.kill(job, signal.SIGSTOP)
    return job


@wanted("computing", burns_cpu=True)
def batch_of_short_computations(s):
    return s.left("touch $READY; while true; do head -c 3M /dev/zero | md5sum > /dev/null; done")


@wanted("computing", burns_cpu=True)
def computation_beside_a_spinning_thread(s):
    code = """
        import hashlib, threading
        def watch_keys():
            while True: os.read(0, 1)
        threading.Thread(target=watch_keys).start(); ready()
        key = hashlib.pbkdf2_hmac("sha256", b"a", b"b", 2**31 - 1)
    """
    return s.left(s.python(code))


@wanted("computing", burns_cpu=True)
def computation_beside_a_spinning_child(s):
    return s.left(s.python("if not os.fork():\n while True: os.read(0, 1)\nready(); sum(range(10**13))"))


@wanted("producing")
def writer_to_shared_memory(s):
    code = "from multiprocessing import shared_memory; gauge = shared_memory.SharedMemory(create=True, size=8); hang()"
    return s.left(s.python(code))


@wanted("producing")
def job_with_an_open_database(s):
    return s.left(s.python("import sqlite3; db = sqlite3.connect('db'); db.execute('create table t(a)'); hang()"))


@wanted("producing")
def loop_whose_children_write(s):
    return s.left("while true; do cp /etc/passwd copy.$RANDOM; sleep 0.1; done", until="sleep")


@wanted("producing")
def forked_job_with_its_log_on_stderr(s):
    return s.left(s.python("rest()"), stderr="job.log")


@wanted("servant inside", needs=("vite",))
def script_with_a_dev_server_and_more_to_do(s):
    script = f"{shlex.join(vite_command(s))} & sleep 7200; touch backup"
    job = s.left(script, stdin=NULL, until=s.listening)
    s.settle(job)
    return job


@wanted("servant inside", needs=("vite",), burns_cpu=True)
def build_by_a_program_that_is_also_a_dev_server(s):
    s.node_project()
    s.write("index.html", "")
    plugin = "{ buildStart() { fs.writeFileSync(process.env.READY, ''); for (;;); } }"
    s.write("vite.config.js", f"import fs from 'fs'; export default {{ plugins: [{plugin}] }}")
    return s.left(["vite", "build"], stdin=NULL)


@wanted("servant inside", needs=("vitest",))
def release_script_waiting_for_its_tests(s):
    s.node_project()
    test = f"import fs from 'fs'; test('slow', async () => {{ fs.writeFileSync(process.env.READY, ''); {HANG} }}, 1e6)"
    s.write("slow.test.js", test)
    job = s.left("vitest run --globals && touch released", stdin=NULL)
    s.settle(job)
    return job


@wanted("servant inside")
def delayed_command_that_shares_a_dead_pipe_with_a_leak(s):
    server = shlex.join(s.python("rest()", name="mcp-server-notes"))
    s.wait_for_exit(s.left(f"{server} <&0 & (sleep 7200; touch backup) > /dev/null &", DEAD_PIPE))
    return processes.wait_until(lambda: [pid for pid in s.strays() if processes.children(pid)][-1:])


@wanted("servant inside", burns_cpu=True)
def test_run_left_at_logout_that_will_write_a_report(s):
    s.write("test_long.py", "import os\ndef test_long():\n open(os.environ['READY'], 'w').close(); sum(range(10**13))")
    return s.logout("pytest -s -p no:cacheprovider --junitxml=report.xml test_long.py &")
