"""Programs that can never wake, and their twins that something may still wake."""

import os
import shlex
import subprocess
import sys

from tests.support import processes
from tests.zoo.registry import clear_leak, doubtful_leak, wanted
from tests.zoo.stage import DEAD_PIPE, NULL

DEADLOCK = """
import threading
lock = threading.Lock(); lock.acquire()
threading.Thread(target=lock.acquire).start()
"""
ON_THIS_GROUND = {"evidence.grounds": lambda grounds: "can_never_wake" in [ground["name"] for ground in grounds]}


def at_rest(s, code, *stdio, start=None, **options):
    job = (start or s.left)(s.python(code), *stdio, **options)
    s.settle(job)
    return job


@clear_leak("hung", expect=ON_THIS_GROUND)
def waiting_for_a_signal_that_means_nothing(s):
    return s.left(s.python("hang()"))


@clear_leak("hung", expect=ON_THIS_GROUND)
def reading_its_own_pipe(s):
    return at_rest(s, "reader, writer = os.pipe(); ready(); os.read(reader, 1)")


@clear_leak("hung", expect=ON_THIS_GROUND)
def deadlocked_threads(s):
    return at_rest(s, DEADLOCK + "ready(); lock.acquire()")


@clear_leak("hung", expect=ON_THIS_GROUND)
def script_that_sleeps_without_end(s):
    return s.left(["sh", s.write("keep-alive.sh", "sleep infinity\necho done")], until="sleep")


@clear_leak("hung", expect=ON_THIS_GROUND)
def hung_under_nohup_and_setsid(s):
    return s.left(["nohup", *s.python("hang()")], start_new_session=True)


@clear_leak("hung", expect=ON_THIS_GROUND)
def deadlocked_tests_after_a_timeout_killed_their_shell(s):
    s.write(
        "test_stuck.py", f"import os\n{DEADLOCK}\ndef test(): open(os.environ['READY'], 'w').close(); lock.acquire()"
    )
    line = shlex.join([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "test_stuck.py"]) + "; echo $?"
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the sandbox's user would compile each plugin anew
    shell = processes.start(line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    s.wait(shell.pid)
    [runner] = processes.children(shell.pid)
    s.settle(runner)
    s.kill(shell.pid)
    shell.stdout.close()
    shell.stderr.close()
    return runner


@doubtful_leak("hung", expect={"recommended_action": "review"})
def hung_with_its_output_discarded(s):
    return s.left(s.python("hang()"), NULL)


@wanted("hung")
def waiting_for_a_signal_that_asks_for_work(s):
    return s.left(s.python("signal.signal(signal.SIGUSR1, lambda *_: open('dump', 'w')); hang()"))


@wanted("hung")
def waiting_for_a_chosen_signal(s):
    return at_rest(s, "signal.pthread_sigmask(signal.SIG_BLOCK, [10]); ready(); signal.sigwait([10])")


@wanted("hung")
def waiting_for_its_alarm(s):
    return s.left(s.python("signal.signal(signal.SIGALRM, lambda *_: open('backup', 'w')); signal.alarm(600); hang()"))


@wanted("hung")
def waiting_on_a_lock_with_a_timeout(s):
    return at_rest(s, DEADLOCK + "ready(); lock.acquire(timeout=600)")


@wanted("hung")
def waiting_beside_a_timer_thread(s):
    return at_rest(s, DEADLOCK + "threading.Timer(600, lock.release).start(); ready(); lock.acquire()")


@wanted("hung")
def waiting_for_a_child_that_sleeps(s):
    return s.left(s.python("subprocess.run(['sleep', '600']); open('backup', 'w')"), until="sleep")


@wanted("hung")
def waiting_on_a_timer_descriptor(s):
    code = """
        import ctypes, struct
        libc = ctypes.CDLL(None); timer = libc.timerfd_create(1, 0)
        libc.timerfd_settime(timer, 0, struct.pack("4l", 0, 0, 600, 0), None)
        ready(); select.select([timer], [], [])
    """
    return at_rest(s, code)


@wanted("hung")
def waiting_on_a_semaphore_that_others_can_post(s):
    code = """
        import ctypes
        libc = ctypes.CDLL(None); libc.sem_open.restype = ctypes.c_void_p
        semaphore = ctypes.c_void_p(libc.sem_open(b"/go-%d" % PORT, os.O_CREAT, 0o600, 0))
        ready(); libc.sem_wait(semaphore)
    """
    return at_rest(s, code)


@wanted("hung")
def reading_a_pipe_that_an_outsider_holds(s):
    reader, _writer = os.pipe()
    job = at_rest(s, f"ready(); os.read({reader}, 1)", DEAD_PIPE, pass_fds=[reader])
    os.close(reader)
    return job


@wanted("hung")
def script_that_holds_a_service_up_until_it_is_stopped(s):
    return s.left(["sh", s.write("up.sh", "trap 'touch stopped' TERM\nsleep infinity & wait")], until="sleep")


@wanted("hung")
def bot_whose_input_is_held_open_for_later(s):
    return s.left(f"sleep infinity | {shlex.join(s.python('ready(); sys.stdin.readline()'))}")


@wanted("hung")
def hung_and_named_by_a_pid_file(s):
    return s.left(s.python("with open('holder.pid', 'w') as out: out.write(str(os.getpid()))\nhang()"))


@wanted("hung", needs=("unshare",))
def holder_of_a_network_namespace(s):
    return s.left(["unshare", "-rn", "sleep", "infinity"], until="sleep")
