"""Programs that no signature knows, started on pipes: what little can be proved, and each veto."""

import json
import os
import socket

from tests.support import processes, sandbox
from tests.zoo.registry import clear_leak, doubtful_leak, healthy, wanted
from tests.zoo.stage import DEAD_PIPE, DEAD_SOCKET, LIVE_PIPE, LIVE_SOCKET, NULL

PR_SET_CHILD_SUBREAPER = 36
POLL = "while true; do test -e done; sleep 0.2; done"
WRITE_FOREVER = """
    ready()
    while True:
        try: os.write(1, b"x")
        except OSError: pass
"""


@doubtful_leak("cut off")
def idle_on_dead_pipes(s):
    return s.left(s.python("rest()"))


@doubtful_leak("cut off", needs=("node",))
def node_timer_on_dead_sockets(s):
    return s.left(s.node("rest()"), DEAD_SOCKET)


@clear_leak("cut off")
def cut_off_while_its_session_lives(s):
    return s.left_in_session(s.python("hang()"))


@clear_leak("cut off")
def cut_off_with_silent_stderr(s):
    return s.left(s.python("hang()"), stderr=NULL)


@clear_leak("cut off")
def cut_off_and_reading_a_file(s):
    return s.left(s.python("source = open(__file__); hang()"))


@clear_leak("cut off")
def cut_off_and_ignoring_term(s):
    return s.left(s.python("signal.signal(signal.SIGTERM, signal.SIG_IGN); hang()"))


@doubtful_leak("cut off")
def cut_off_with_threads_and_an_event_loop(s):
    code = """
        import asyncio
        async def main(): await asyncio.to_thread(rest)
        asyncio.run(main())
    """
    return s.left(s.python(code))


@clear_leak("cut off")
def cut_off_pipeline(s):
    return s.left("sleep 600 | cat | cat", until="sleep")


@wanted("cut off")
def orphan_with_a_reader(s):
    return s.left(s.python("hang()"), stdout=LIVE_PIPE)


@wanted("cut off")
def orphan_with_a_feeder(s):
    return s.left(s.python("hang()"), stdin=LIVE_PIPE)


@wanted("cut off")
def orphan_whose_stderr_is_read(s):
    return s.left(s.python("hang()"), stderr=LIVE_PIPE)


@wanted("cut off")
def orphan_on_live_sockets(s):
    return s.left(s.python("hang()"), LIVE_SOCKET)


@healthy("cut off")
def child_whose_owner_closed_its_pipes(s):
    return s.owned(s.python("hang()"), DEAD_PIPE)


@wanted("cut off")
def job_fed_by_a_finished_echo(s):
    return s.left(s.python("hang()"), NULL, stdin=DEAD_PIPE)


@wanted("cut off")
def background_job_of_a_finished_script(s):
    return s.left("sleep 600 && touch backup", stdin=NULL, until="sleep")


@wanted("cut off")
def orphan_whose_child_has_a_reader(s):
    _, writer = os.pipe()
    code = f"subprocess.Popen(['sleep', 'infinity'], stdout={writer}); os.close({writer}); hang()"
    return s.left(s.python(code), pass_fds=[writer])


@doubtful_leak("cut off", needs=("npm",))
def unknown_program_behind_npm(s):
    s.write("package.json", json.dumps({"scripts": {"start": " ".join(s.node("rest()"))}}))
    wrapper = s.left(["npm", "start", "--no-update-notifier"], DEAD_SOCKET)
    s.settle(wrapper)
    return wrapper


@doubtful_leak("polling loop", expect={"recommended_action": "review"})
def polling_loop_of_an_unknown_launcher(s):
    return s.left(POLL, DEAD_SOCKET, until="sleep")


@healthy("polling loop")
def live_agents_polling_loop(s):
    return s.owned(POLL, LIVE_SOCKET, until="sleep")


@wanted("polling loop")
def polling_loop_under_nohup(s):
    return s.left(["nohup", "bash", "-c", POLL], until="sleep")


@wanted("polling loop")
def loop_that_appends_to_a_file(s):
    return s.left("while true; do date >> samples.log; sleep 0.1; done", until="sleep")


@clear_leak("subreaper")
def orphan_adopted_by_a_subreaper(s):
    sandbox.libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    return s.left(s.python("hang()"))


@healthy("subreaper")
def child_in_its_own_session(s):
    return s.owned(s.python("hang()"), DEAD_PIPE, start_new_session=True)


@wanted("subreaper")
def adopted_daemon(s):
    sandbox.libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    return s.daemon(s.python("rest()"))


@clear_leak("inherited markers", expect={"supervisor.detected": False})
def leak_with_a_services_markers(s):
    markers = {"INVOCATION_ID": "5f" * 16, "SYSTEMD_EXEC_PID": "2", "SUPERVISOR_PROCESS_NAME": "ci", "pm_id": "0"}
    return s.left(s.python("hang()"), env={**os.environ, **markers, "SUPERVISOR_ENABLED": "1"})


@doubtful_leak("homeless")
def worktree_and_log_removed(s):
    job = s.left(s.python("rest()"), "job.log", stdin=NULL)
    s.remove_folder()
    return job


@doubtful_leak("homeless", needs=("git",))
def git_worktree_removed(s):
    s.run("git", "init", "main")
    s.run("git", "-C", "main", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "one")
    s.run("git", "-C", "main", "worktree", "add", "../topic")
    job = s.left("sleep 600; true", "topic/job.log", stdin=NULL, cwd="topic", until="sleep")
    s.run("git", "-C", "main", "worktree", "remove", "--force", "../topic")
    return job


@wanted("homeless")
def worktree_removed_under_a_live_owner(s):
    job = s.owned(s.python("hang()"), "job.log", stdin=NULL)
    s.remove_folder()
    return job


@wanted("homeless")
def log_rotated_away(s):
    job = s.left(s.python("rest()"), "job.log", stdin=NULL)
    os.unlink("job.log")
    return job


@wanted("homeless")
def folder_removed_but_log_kept(s):
    job = s.left(s.python("hang()"), "../kept.log", stdin=NULL)
    s.remove_folder()
    return job


@wanted("homeless")
def daemon_whose_release_folder_was_removed(s):
    job = s.daemon(s.python("rest()"), "job.log", stdin=NULL)
    s.remove_folder()
    return job


@wanted("homeless")
def folder_that_is_merely_named_deleted(s):
    os.mkdir("work (deleted)")
    return s.left(s.python("rest()"), stdin=NULL, cwd="work (deleted)")


@clear_leak("futile", burns_cpu=True)
def spin_on_a_broken_pipe(s):
    return s.left(s.python(WRITE_FOREVER), stdin=NULL)


@clear_leak("futile", needs=("node",), burns_cpu=True)
def node_logging_the_errors_of_its_own_logging(s):
    code = "process.on('uncaughtException', error => process.stderr.write(error.stack)); rest();"
    job = s.left(s.node(code + "setInterval(() => process.stderr.write('.'), 50)"), DEAD_SOCKET)
    s.wait(job, lambda pid: processes.state(pid) == "R")
    return job


@clear_leak("futile", burns_cpu=True)
def shell_echoing_to_a_broken_pipe(s):
    return s.left("trap '' PIPE; touch $READY; while true; do echo tick; done")


@clear_leak("futile", burns_cpu=True)
def shell_reading_past_the_end_of_its_input(s):
    return s.left("touch $READY; while true; do read line; done")


@wanted("futile", burns_cpu=True)
def script_that_polls_for_a_file_between_key_presses(s):
    return s.left("touch $READY; until [ -f go ]; do read; done; touch backup")


def spin_past_a_hangup(s, handler):
    code = f"""
        signal.signal(signal.SIGHUP, {handler})
        ready()
        while True:
            try: os.read(0, 1)
            except OSError: pass
    """
    terminal = s.terminal()
    terminal.type(s.python(code))
    s.wait(None)
    [job] = processes.children(terminal.pid)
    os.close(terminal.master)
    os.waitpid(terminal.pid, 0)
    return job


@clear_leak("futile", burns_cpu=True)
def spin_on_a_closed_terminal(s):
    return spin_past_a_hangup(s, "lambda *_: None")


@clear_leak("futile", burns_cpu=True)
def spin_that_ignored_the_hangup(s):
    return spin_past_a_hangup(s, "signal.SIG_IGN")


@wanted("futile")
def resting_job_that_ignored_the_hangup(s):
    job = s.logout(s.python("signal.signal(signal.SIGHUP, signal.SIG_IGN); rest()"))
    s.remove_folder()
    return job


@wanted("futile", burns_cpu=True)
def computing_with_dead_pipes(s):
    return s.left(s.python("ready()\nwhile True: sum(range(10**5))"))


@wanted("futile", burns_cpu=True)
def computing_while_its_progress_lines_fail(s):
    code = """
        ready()
        while True:
            sum(range(5000))
            try: os.write(1, b"one more step")
            except OSError: pass
    """
    return s.left(s.python(code))


@wanted("producing")
def slow_writer(s):
    return s.left(s.python("out = open('rows', 'w', 1); ready()\nwhile True: print(1, file=out); time.sleep(30)"))


@wanted("producing")
def writer_with_an_unflushed_buffer(s):
    return s.left(s.python("out = open('rows', 'w'); out.write('1'); hang()"))


@wanted("producing")
def writer_through_a_mapping(s):
    code = """
        import ctypes
        descriptor = os.open("table", os.O_RDWR | os.O_CREAT); os.ftruncate(descriptor, 4096)
        ctypes.CDLL(None).mmap(None, 4096, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, None)
        os.close(descriptor); hang()
    """
    return s.left(s.python(code))


@wanted("producing")
def writer_that_reopens_its_file(s):
    return s.left(s.python("ready()\nwhile True:\n with open('beat', 'w') as out: out.write('1')\n time.sleep(0.1)"))


@wanted("producing")
def idle_parent_of_a_writer(s):
    return s.left("sleep 600 > result; true", until="sleep")


@clear_leak("producing")
def writer_of_a_deleted_scratch_file(s):
    return s.left(s.python("out = open('scratch', 'w'); os.unlink('scratch'); hang()"))


@wanted("unexplained")
def holder_of_a_device(s):
    return s.left(s.python("line = os.open('/dev/ptmx', os.O_RDWR | os.O_NOCTTY); hang()"))


@wanted("unexplained")
def reader_of_a_named_fifo(s):
    return s.left(s.python("os.mkfifo('jobs'); queue = os.open('jobs', os.O_RDWR); hang()"))


@wanted("unexplained")
def waiting_to_open_a_named_fifo(s):
    os.mkfifo("jobs")
    return s.left(["cat", "jobs"], until="cat")


@wanted("unexplained")
def listener_for_kernel_events(s):
    return s.left(s.python("link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW); link.bind((0, 1)); hang()"))


@wanted("unexplained")
def unreadable_descriptors(s):
    return s.left(s.python("import ctypes; out = open('rows', 'w'); ctypes.CDLL(None).prctl(4, 0); hang()"))


@wanted("meant to stay")
def singleton_behind_a_lock(s):
    return s.left(s.python("lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX); hang()"))


@wanted("meant to stay")
def job_under_flock(s):
    return s.left(["flock", "lock", "sleep", "600"], until="sleep")


@wanted("meant to stay")
def job_under_setsid(s):
    return s.daemon(s.python("rest()"), DEAD_PIPE)


@wanted("meant to stay", needs=("node",))
def detached_child_of_node(s):
    code = "const c = require('child_process').spawn('sh', ['-c', 'sleep 600; touch backup'], {detached: true});"
    job = int(s.run(*s.node(code + "console.log(c.pid); process.exit()")))
    s.wait(job, "sleep")
    return job


@wanted("in use")
def client_of_a_live_server(s):
    s.kept.append(socket.create_server(("127.0.0.1", s.port)))
    return s.left(s.python("line = socket.create_connection(('127.0.0.1', PORT)); hang()"))


@doubtful_leak("plain orphan", expect={"recommended_action": "review"})
def forgotten_sleep(s):
    return s.left(["sleep", "999"], NULL, until="sleep")


@doubtful_leak("plain orphan")
def forgotten_tail(s):
    return s.left(["tail", "-f", s.write("app.log", "")], NULL, until="tail")


@doubtful_leak("plain orphan")
def forgotten_helper_with_dead_output(s):
    return s.left(s.python("rest()"), stdin=NULL)
