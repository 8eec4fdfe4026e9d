"""Filters, and stand-ins for stdio servers and agents that hold one more thing: all work only for their owner."""

import json
import os
import pty
import socket
import tempfile

from tests.support import processes
from tests.zoo.registry import clear_leak, doubtful_leak, wanted
from tests.zoo.stage import DEAD_PIPE, DEAD_SOCKET, LIVE_PIPE, LIVE_SOCKET, NULL

FOLLOW = "tail -F app.log | grep --line-buffered ERROR"
SQLITE = "import sqlite3; db = sqlite3.connect('db'); db.executescript('pragma journal_mode=wal; create table t(a)')"
DEBUG_LOG = "log = open('debug.log', 'a', 1); print('started', file=log)"
LONG_POLL = "line = socket.create_connection(('127.0.0.1', PORT))"
REVIEW = {"recommended_action": "review"}


def follower(s, then="", **options):
    s.write("app.log", "")
    shell = s.left(FOLLOW + then, stdin=NULL, until="grep", **options)
    s.wait(shell, "tail")
    return shell


@clear_leak("filter")
def log_follower_that_nobody_reads(s):
    return follower(s, start_new_session=True)


@wanted("filter")
def log_follower_with_a_reader(s):
    return follower(s, stdout=LIVE_PIPE)


@wanted("filter")
def log_follower_that_saves_its_lines(s):
    return follower(s, " > errors")


@wanted("filter")
def log_follower_with_a_next_step(s):
    return follower(s, " -m 1 && touch alert")


@wanted("filter")
def log_follower_that_feeds_a_script(s):
    return follower(s, " | while read line; do touch alert; done")


@wanted("filter")
def log_follower_that_tees_into_a_log(s):
    return follower(s, " | tee -a errors.log")


@wanted("filter")
def log_follower_that_tees_into_its_error_log(s):
    return follower(s, " 2>> errors.log | tee -a errors.log")


@wanted("filter")
def log_follower_whose_temporary_file_is_read_later(s):
    s.kept.append(output := tempfile.TemporaryFile())  # noqa: SIM115 - the scene keeps it
    line = f"exec tail -F app.log >&{output.fileno()}"
    return s.left(line, stdin=NULL, pass_fds=[output.fileno()], until="tail")


@wanted("filter")
def pause_in_a_function_whose_output_is_trimmed(s):
    s.write("lib.sh", "deploy() { sleep 600; touch deployed; }")
    return s.left(". ./lib.sh; deploy 2>&1 | tail -20", until="sleep")


@clear_leak("filter", burns_cpu=True)
def yes_into_nothing(s):
    return s.left(["yes"], NULL, until=lambda _: True)


@clear_leak("filter", burns_cpu=True)
def runaway_grep(s):
    return s.left(["grep", "-a", "no such text in there", "/dev/urandom"], stdin=NULL, until=lambda _: True)


@wanted("filter", burns_cpu=True)
def long_grep_that_saves_its_matches(s):
    return s.left(["grep", "-a", "no such text in there", "/dev/urandom"], "matches", stdin=NULL, until=lambda _: True)


@wanted("filter", burns_cpu=True)
def read_into_nothing_that_is_being_timed(s):
    line = "{ time cat /dev/urandom > /dev/null; } 2> timing"
    return s.left(["bash", "-c", line], stdin=NULL, until=processes.children)


@wanted("filter")
def pause_inside_a_sourced_file(s):
    s.write("backup.sh", "sleep 600; touch backup")
    return s.left(". ./backup.sh; sleep 600", until="sleep")


@wanted("filter")
def pause_inside_an_exported_function(s):
    line = "later() { sleep 600; touch backup; }; export -f later; exec bash -c 'later; sleep $COOLDOWN'"
    return s.left(line, until="sleep")


@wanted("filter")
def script_named_like_a_wrapper(s):
    return s.left(["bash", s.write("bin/env", "sleep 600; touch backup")], until="sleep")


@wanted("filter")
def job_in_a_folder_named_like_a_wrapper(s):
    job = s.python("subprocess.run(['sleep', '600']); open('backup', 'w')", name="timeout/main.py")
    return s.left(job, until="sleep")


@wanted("filter", needs=("npm",))
def pause_before_a_packages_next_script(s):
    s.write("package.json", json.dumps({"scripts": {"prebackup": "sleep 600", "backup": "touch backup"}}))
    return s.left(["npm", "run", "--silent", "--no-update-notifier", "backup"], until="sleep")


def notes_server(s, code, stdio, **options):
    s.kept.append(socket.create_server(("127.0.0.1", s.port)))
    return s.left(s.python(f"{code}; rest()", name="mcp-server-notes"), stdio, **options)


@clear_leak("one more thing")
def mcp_server_with_a_database(s):
    return notes_server(s, SQLITE, DEAD_SOCKET)


@clear_leak("one more thing")
def mcp_server_with_a_debug_log(s):
    return notes_server(s, DEBUG_LOG, DEAD_PIPE, start_new_session=True)


@clear_leak("one more thing")
def mcp_server_in_a_long_poll(s):
    return notes_server(s, LONG_POLL, DEAD_SOCKET)


@clear_leak("one more thing")
def mcp_server_with_stderr_on_a_terminal(s):
    _, terminal = pty.openpty()
    return notes_server(s, f"os.dup2({terminal}, 2)", DEAD_SOCKET, pass_fds=[terminal])


@wanted("one more thing")
def mcp_server_with_all_that_and_its_client(s):
    return notes_server(s, f"{SQLITE}; {DEBUG_LOG}; {LONG_POLL}", LIVE_SOCKET)


@wanted("one more thing")
def mcp_server_whose_answers_are_still_read(s):
    return notes_server(s, "pass", DEAD_PIPE, stdout=LIVE_PIPE)


@wanted("one more thing")
def mcp_server_that_also_serves_a_port(s):
    return s.left(s.python("server = socket.create_server(('127.0.0.1', PORT)); rest()", name="mcp-server-notes"))


@wanted("one more thing")
def script_with_an_mcp_server_and_a_job(s):
    server, job = s.python("rest()", name="mcp-server-notes"), s.python("time.sleep(600)")
    return s.left(f"{' '.join(job)} & {' '.join(server)}; wait")


@wanted("one more thing")
def batch_job_named_like_a_server_left_at_logout(s):
    return s.logout(s.python("rest()", name="index_docs_mcp.py"))


@wanted("one more thing")
def batch_job_named_like_a_server_that_writes_its_result(s):
    code = "out = open('rows.csv', 'w', 1); ready()\nwhile True: print(1, file=out); time.sleep(0.05)"
    return s.left(s.python(code, name="index_docs_mcp.py"))


@wanted("one more thing")
def deploy_script_named_after_a_server(s):
    return s.left(["bash", s.write("deploy-mcp.sh", "sleep 600; touch deployed")], until="sleep")


@wanted("headless agent")
def headless_agent_that_waits_to_retry_its_task(s):
    return s.left([*s.python("rest()", name="aider"), "--message", "Fix the tests"], DEAD_SOCKET)


@wanted("headless agent")
def job_in_a_folder_named_like_an_agent(s):
    return s.left(s.python("rest()", name="qwen/main.py"), DEAD_SOCKET)


@wanted("headless agent")
def headless_agent_that_streams_the_results_of_its_task(s):
    task = ["-p", "Fix the tests", "--output-format", "stream-json"]
    return s.left([*s.python("rest()", name="aider"), *task], DEAD_SOCKET)


@clear_leak("headless agent")
def headless_agent_that_takes_a_stream_of_requests(s):
    return s.left([*s.python("rest()", name="aider"), "--input-format", "stream-json"], DEAD_SOCKET)


@clear_leak("headless agent")
def idle_headless_agent_after_its_client(s):
    return s.left(s.python("rest()", name="aider"), DEAD_SOCKET)


@doubtful_leak("headless agent", expect=REVIEW)
def headless_agent_with_a_request_in_flight(s):
    s.kept.append(socket.create_server(("127.0.0.1", s.port)))
    return s.left(s.python(f"{LONG_POLL}; rest()", name="aider"), DEAD_SOCKET)


@wanted("headless agent")
def headless_agent_that_waits_for_its_command(s):
    os.mkdir("build")
    return s.left(s.python("subprocess.run('sleep 600; touch build/done', shell=True)", name="aider"), until="sleep")
