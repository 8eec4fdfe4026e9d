"""Owned processes that misbehave, their well-behaved twins, and zombies."""

import os

from tests.support import processes
from tests.zoo.registry import healthy, misbehaving, zombie
from tests.zoo.stage import DEAD_PIPE, NULL, read_until

SLOW_IT = {"suggested_action": {"throttle", "pause"}}
REAP = {"suggested_action": "reap"}


def waits_in(channel):
    return lambda top: any(channel in processes.wait_channel(pid) for pid in [top, *processes.descendants(top)])


@misbehaving("owned spin", burns_cpu=True, expect=SLOW_IT)
def owned_spin_at_end_of_input(s):
    return s.owned(s.python("ready()\nwhile True: os.read(0, 1)"), stdin=DEAD_PIPE)


@misbehaving("owned spin", burns_cpu=True, expect=SLOW_IT)
def owned_spin_on_a_broken_pipe(s):
    code = "ready()\nwhile True:\n try: os.write(1, b'x')\n except OSError: pass"
    return s.owned(s.python(code), stdout=DEAD_PIPE)


@healthy("owned spin", burns_cpu=True)
def honest_computation(s):
    return s.owned(s.python("ready(); sum(range(10**13))"))


@healthy("owned spin", burns_cpu=True)
def copy_one_byte_at_a_time(s):
    return s.owned(["dd", "if=/dev/zero", "of=/dev/null", "bs=1"], until=lambda _: True)


@healthy("owned spin", needs=("gcc",), burns_cpu=True)
def honest_compile(s):
    s.write("big.c", "".join(f"int f{n}(int x) {{ while (x % {n + 2}) x += x / 3; return x; }}\n" for n in range(3000)))
    return s.owned("while gcc -O2 -c big.c; do :; done", until="gcc")


@misbehaving("runaway", burns_cpu=True, expect=SLOW_IT)
def runaway_memory(s):
    code = """
        hoard = [b"x" * 2**28]; ready()
        while True:
            hoard.append(b"x" * 2**22); time.sleep(0.02)
            if len(hoard) == 600: del hoard[1:]  # spares the machine that runs the tests
    """
    return s.owned(s.python(code))


@misbehaving("runaway", expect=SLOW_IT)
def runaway_descriptors(s):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        for count in range(10**6):
            os.open("/dev/null", os.O_RDONLY); time.sleep(0.004)
            if count == 300: ready()
    """
    return s.owned(s.python(code))


@misbehaving("runaway", burns_cpu=True, expect=SLOW_IT)
def endless_forking(s):
    code = """
        for count in range(1500):
            os.posix_spawnp("sleep", ["sleep", "600"], {}); time.sleep(0.02)
            if count == 60: ready()
    """
    return s.owned(s.python(code), NULL)


@misbehaving("runaway", rows=None, expect=SLOW_IT)
def parent_that_piles_up_zombies(s):
    code = """
        for count in range(1500):
            os.posix_spawnp("true", ["true"], {}); time.sleep(0.04)
            if count == 30: ready()
    """
    return s.owned(s.python(code), NULL)


@healthy("runaway")
def large_but_steady(s):
    return s.owned(s.python("data = b'x' * 2**27; files = [open('/dev/null') for _ in range(500)]; rest()"))


@healthy("runaway", burns_cpu=True)
def script_of_many_short_commands(s):
    return s.owned("touch $READY; while /bin/true; do :; done")


@healthy("runaway")
def server_with_many_workers(s):
    return s.owned("for _ in $(seq 60); do sleep 600 & done; touch $READY; wait")


@misbehaving("prompt", needs=("git",))
def ci_job_at_a_git_prompt(s):
    ask = "printf 'protocol=https\\nhost=example.invalid\\n\\n' | git credential fill"
    runner = f"import pty; pty.spawn(['sh', '-c', {ask + '; true'!r}])"
    log = s.folder / "build.log"
    top = s.owned(s.python(runner), log, stdin=NULL, until=lambda _: "Username" in log.read_text())
    return processes.children(top)


@healthy("prompt")
def shell_at_its_prompt(s):
    terminal = s.terminal()
    terminal.type("touch $READY")
    s.wait(None)
    return terminal.pid


@healthy("prompt", needs=("tmux",))
def question_in_a_tmux_pane(s):
    s.run("tmux", "-S", "socket", "new-session", "-d", "bash --norc", ";", "send-keys", "head -1", "Enter")
    server = int(s.run("tmux", "-S", "socket", "display-message", "-p", "#{pid}"))
    s.wait(server, "head")
    return server


@misbehaving("full pipe")
def child_on_a_pipe_that_its_parent_never_reads(s):
    code = "subprocess.Popen(['seq', '1000000'], stdout=subprocess.PIPE).wait()"
    return s.owned(s.python(code), until=waits_in("pipe_write"))


@healthy("full pipe", needs=("less",))
def output_waiting_for_a_pager(s):
    terminal = s.terminal()
    terminal.type("seq 1000000 | less")
    read_until(b"20\r\n", terminal.master)
    s.wait(terminal.pid, waits_in("pipe_write"))
    return terminal.pid


@healthy("full pipe", burns_cpu=True)
def producer_ahead_of_a_busy_consumer(s):
    consumer = " ".join(s.python("sys.stdin.read(1); ready(); sum(range(10**13))"))
    return s.owned(f"seq 1000000 | {consumer}")


@misbehaving("lock cycle", rows=None)
def two_jobs_in_a_lock_cycle(s):
    code = """
        first, second = open(sys.argv[1], "w"), open(sys.argv[2], "w")
        fcntl.flock(first, fcntl.LOCK_EX); ready()
        while not os.path.exists("go"): time.sleep(0.01)
        fcntl.flock(second, fcntl.LOCK_EX)
    """
    jobs = [s.owned([*s.python(code), *locks]) for locks in ("ab", "ba")]
    s.write("go", "")
    for job in jobs:
        s.wait(job, waits_in("lock"))
    return jobs


@healthy("lock cycle")
def job_queued_behind_a_lock(s):
    s.owned(["flock", "lock", "sleep", "600"], until="sleep")
    return s.owned(["flock", "lock", "true"], until=waits_in("lock"))


def wait_loop(s, pattern):
    return s.owned(f"until ! pgrep -f '{pattern}'; do sleep 2; done", NULL, until="sleep")


@misbehaving("wait loop", needs=("pgrep",), expect={"recommended_action": "review", "reason": "waits for itself"})
def loop_whose_pgrep_finds_only_itself(s):
    return wait_loop(s, "nightly-import")


@healthy("wait loop", needs=("pgrep",))
def loop_whose_pgrep_finds_a_running_job_too(s):
    s.owned(s.python("hang()", name="weekly-import.py"))
    return wait_loop(s, "weekly-import")


@healthy("wait loop", needs=("pgrep",))
def loop_whose_pgrep_cannot_find_itself(s):
    s.owned(s.python("hang()", name="yearly-import.py"))
    return wait_loop(s, "[y]early-import")


def zombies(s, start, count):
    parent = start(s.python(f"for _ in range({count}):\n if not os.fork(): os._exit(0)\nrest()"))
    s.wait(parent, lambda _: all(processes.state(child) == "Z" for child in processes.children(parent)))
    return sorted(processes.children(parent))


@zombie("zombies", expect=REAP)
def one_zombie(s):
    return zombies(s, s.owned, 1)


@zombie("zombies", expect=REAP)
def several_zombies_of_one_parent(s):
    return zombies(s, s.owned, 5)


@zombie("daemon's zombies", expect=REAP)
def zombies_of_a_daemon(s):
    return zombies(s, s.daemon, 3)


@zombie("exec's zombies", expect=REAP)
def zombie_of_a_shell_that_became_another_program(s):
    os.mkfifo("go")
    parent = s.owned("cat go & exec sleep 600", until="sleep")
    s.write("go", "")
    [child] = processes.children(parent)
    s.wait(child, lambda pid: processes.state(pid) == "Z")
    return child


@healthy("zombies")
def threads_that_outlive_the_main_one(s):
    code = "import ctypes, threading; threading.Thread(target=rest).start(); ctypes.CDLL(None).pthread_exit(0)"
    job = s.owned(s.python(code))
    s.wait(job, lambda pid: processes.state(pid) == "Z")
    return job
