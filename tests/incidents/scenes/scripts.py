"""Shell scripts, pipelines and plain jobs."""

import os
import sys

from tests.incidents import peers
from tests.incidents.facts import computes, descendant_titled, lock_waiters, logs_again, sleeps_in, text_of
from tests.incidents.launch import ready_script, run, script, shell, stop
from tests.incidents.peers import WEB
from tests.incidents.registry import Staged, healthy, incident
from tests.support import sandbox
from tests.support.processes import alive, children, wait_until

NEEDS = ("flock", "tar", "xz")
START_DAEMON = "setsid sleep 3600 & echo $! >daemon.pid\n"


def behind_a_daemon(caller):
    daemon = int(wait_until(lambda: text_of("daemon.pid"), "the daemon"))
    return Staged(
        caller, lambda: sleeps_in(caller, "poll", "pipe_") and not any(map(alive, children(caller))), [daemon]
    )


@incident("Its script has ended, but left a daemon that holds the pipe.", "waiting_on_child", "waiting_for_input")
def capture_of_a_script_that_left_a_daemon():
    sandbox.write("start.sh", START_DAEMON)
    code = "import subprocess; subprocess.run(['sh', 'start.sh'], capture_output=True)"
    return behind_a_daemon(script("deploy", code))


@incident("Its $(...) has ended, but left a daemon that holds the pipe.", "waiting_on_child", "waiting_for_input")
def command_substitution_that_left_a_daemon():
    sandbox.write("start.sh", START_DAEMON)
    return behind_a_daemon(shell("deploy", 'started=$(sh start.sh); echo "$started"'))


@incident("Its server exits on 'Address already in use' every 2 s.", "crash_looping", words=(str(WEB),))
def restart_script_on_a_taken_port():
    holder = peers.upstream("ok", WEB)
    loop = shell("restart", f"while true; do {sys.executable} -Sm http.server -b 127.0.0.1 {WEB}; sleep 2; done")
    return Staged(loop, lambda: logs_again("restart", "Address already in use"), [holder])


@incident("Its flock waits for a lock that a backup holds.", "waiting_on_lock", words=("nightly.lock",))
def cron_job_behind_a_file_lock():
    holder = peers.file_lock_holder("nightly.lock")
    job = shell("nightly", "flock nightly.lock true; echo done")
    waiter = descendant_titled(job, "flock")
    return Staged(job, lambda: waiter in lock_waiters(), [holder])


@incident("Two jobs each hold the file lock that the other wants.", "deadlocked")
def two_jobs_in_a_file_lock_cycle():
    code = """
        import fcntl
        mine, theirs = (open(name, 'w') for name in sys.argv[1:])
        fcntl.flock(mine, fcntl.LOCK_EX); print('ready')
        while not os.path.exists('go'): time.sleep(0.01)
        fcntl.flock(theirs, fcntl.LOCK_EX)
    """
    first, second = ready_script("first", code, "a.lock", "b.lock"), ready_script("second", code, "b.lock", "a.lock")
    sandbox.write("go", "")
    return Staged(first, lambda: {first, second} <= lock_waiters(), [second])


@incident("Its parent waits for it to end before reading its output.", "blocked_on_output")
def child_whose_parent_never_reads():
    parent = script("runner", "import subprocess; subprocess.Popen(['seq', '999999'], stdout=subprocess.PIPE).wait()")
    writer = descendant_titled(parent, "seq 999999")
    return Staged(writer, lambda: sleeps_in(writer, "pipe_w"), [parent])


@incident("The xz that reads its pipe was sent SIGSTOP.", "blocked_on_output", "stopped")
def tar_into_a_stopped_xz():
    _, tar, xz = tar_into_xz()
    stop(xz)
    return Staged(tar, lambda: sleeps_in(tar, "pipe_w"), [xz])


@incident("It waits until pgrep finds nothing, and pgrep finds the loop itself.", "looping")
def loop_whose_pgrep_finds_itself():
    loop = run("wait", "bash", "-c", "until ! pgrep -f nightly-import; do sleep 2; done")
    return Staged(loop, lambda: logs_again("wait", f"{loop}\n"))


def tar_into_xz():
    """The script, tar and xz. The archive is a sparse file, too long to finish."""
    os.truncate(sandbox.write("disk.img", ""), 2**40)
    job = shell("archive", "tar cf - disk.img | xz -T1 >disk.tar.xz")
    return job, descendant_titled(job, "tar cf"), descendant_titled(job, "xz -T1")


@healthy("tar's pipe is full only because xz is slower.")
def tar_into_a_working_xz():
    job, tar, xz = tar_into_xz()
    return Staged(job, lambda: computes(xz) and sleeps_in(tar, "pipe_w"))


def seq_into_a_slow_loop():
    job = shell("batch", 'seq 999999 | while read -r n; do echo "item $n"; sleep 0.3; done')
    seq = descendant_titled(job, "seq 999999")
    return job, seq, lambda: sleeps_in(seq, "pipe_w") and logs_again("batch", "item")


@healthy("Its loop takes one line at a time from a full pipe.")
def script_with_a_slow_read_loop():
    job, _, advances = seq_into_a_slow_loop()
    return Staged(job, advances)


@healthy("Its pipe is full, and a slow loop keeps reading it.")
def seq_before_a_slow_read_loop():
    _, seq, advances = seq_into_a_slow_loop()
    return Staged(seq, advances)


@healthy("It computes, and will print only the result.")
def long_calculation():
    job = script("solve", "print(sum(n * n % 7 for n in range(10**12)))")
    return Staged(job, lambda: computes(job))


@healthy("It runs a short job under a lock every second, which succeeds.")
def cron_like_loop():
    loop = shell("cron", "while true; do flock sync.lock date '+%F %T synced, 0 errors'; sleep 1; done")
    return Staged(loop, lambda: logs_again("cron", "synced"))


@healthy("It waits for a signal that it handles.")
def daemon_waiting_for_a_signal():
    code = "signal.signal(signal.SIGHUP, lambda *_: print('reloaded')); print('ready')\nwhile True: signal.pause()"
    daemon = ready_script("daemon", code)
    return Staged(daemon, lambda: sleeps_in(daemon, "pause", "sigsuspend"))


@healthy("It filters a log that is quiet.")
def tail_into_grep():
    sandbox.write("app.txt", "")
    job = shell("follow", "tail -F app.txt | grep --line-buffered ERROR")
    grep = descendant_titled(job, "grep")
    return Staged(job, lambda: sleeps_in(grep, "pipe_"))
