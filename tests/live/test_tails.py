"""Every source of a tail, the bounds on reading it, and that looking does no harm."""

import json
import os
import shlex
import subprocess
import sys
import tracemalloc
from pathlib import Path

import jsonschema
import pytest

from process_triage.host.commands import HELPER_LINES, run_bounded
from process_triage.host.linux.journal import read_journal
from process_triage.model.errors import TriageError
from process_triage.model.logs import OutputPlace
from process_triage.render.diagnosis import introspection_text
from process_triage.render.page import Page
from process_triage.workflow.introspect import TOOL_DESCRIPTOR, introspect, local_process_introspect
from tests.support import sandbox
from tests.support.processes import PIPES, alive, children, python, read_line, start, wait_until

pytestmark = pytest.mark.live
JOURNALD = "/lib/systemd/systemd-journald"
SPEAKER = python(
    "print('first'); print('HTTP 429', file=sys.stderr); open('pid', 'w').write(str(os.getpid())); time.sleep(600)"
)


def speaker_pid():
    return int(wait_until(lambda: Path("pid").exists() and Path("pid").read_text()))


def sleeper_on(path):
    with open(path, "a") as log:
        return start(["sleep", "600"], stdout=log, stderr=log).pid


def introspect_until(pid, text):
    return wait_until(lambda: text in ((found := local_process_introspect(pid))["stdout_tail"] or "") and found, text)


def bytes_read_so_far():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("deleted", [False, True])
def test_two_files(deleted):
    with open("out", "w") as out, open("err", "w") as err:
        start(SPEAKER, stdout=out, stderr=err)
    pid = speaker_pid()
    if deleted:
        os.unlink("out")
    found = local_process_introspect(pid)
    assert (found["stdout_tail"], found["stderr_tail"], found["stdout_unavailable"]) == ("first", "HTTP 429", None)
    assert found["stdout_source"] == f"file {sandbox.HOME}/out" + " (deleted)" * deleted
    assert found["error_counts"]["rate_limit"] == 1
    assert found == json.loads(json.dumps(found))
    assert found["snapshot"] | {"rss_mb": 0, "started_at": "", "cpu_percent": 0} == {
        "pid": pid,
        "status": "sleeping",
        "num_fds": 3,
        "num_connections": 0,
        "rss_mb": 0,
        "started_at": "",
        "cpu_percent": 0,
    }


def test_an_empty_file_is_not_an_unavailable_one():
    found = local_process_introspect(sleeper_on("log"))
    assert (found["stdout_tail"], found["stderr_tail"]) == ("", None)
    assert set(found["error_counts"].values()) == {0}


def test_through_tee():
    start(["sh", "-c", f"{shlex.join(SPEAKER)} 2>&1 | tee log"])
    found = introspect_until(speaker_pid(), "429")
    assert (found["stdout_tail"], found["stderr_tail"]) == ("first\nHTTP 429", None)
    assert "log through tee" in found["stdout_source"]


@pytest.mark.needs("tmux")
def test_the_right_tmux_pane():
    for command in ("echo other; sleep 600", shlex.join(SPEAKER)):
        subprocess.run(["tmux", "-L", "private", "new-session", "-d", command], check=True)
    found = introspect_until(speaker_pid(), "429")
    assert (found["stdout_tail"], found["stdout_source"]) == ("first\nHTTP 429", "tmux pane %1")
    assert found["error_signals"]["rate_limit"] == 1


@pytest.mark.needs("journalctl", "systemd-cat", JOURNALD)
def test_a_real_journald():
    # As an ordinary user on private mounts, with the kernel's log and audit switched off, it reaches nothing outside.
    for folder in ("/run", "/var/log", "/etc/systemd"):
        sandbox.as_admin(sandbox.mount, "none", folder, "tmpfs", 0, "mode=1777")
    Path("/etc/systemd/journald.conf").write_text("[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n")
    Path("/tmp/machine-id").write_text("0123456789abcdef0123456789abcdef\n")
    if os.path.exists("/etc/machine-id"):
        sandbox.as_admin(sandbox.bind, "/tmp/machine-id", "/etc/machine-id")
    start([JOURNALD], env={"SYSTEMD_LOG_TARGET": "null"})
    wait_until(lambda: list(Path("/run/log/journal").glob("*/system.journal")), "journald")
    subprocess.run(["systemd-cat", "echo", "another process"], check=True)
    start(["systemd-cat", *SPEAKER])
    found = introspect_until(speaker_pid(), "429")
    assert (found["stdout_tail"], found["stderr_tail"]) == ("first\nHTTP 429", None)
    assert found["stdout_source"].startswith("journald")
    assert found["error_signals"]["rate_limit"] == 1


# In 239 and before, --lines picks where to start, and counts from --since if that is given. 236 added --output-fields.
OLD_JOURNALCTL = """
import json, sys
flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
if "--output-fields" in flags and VERSION < 236:
    sys.exit("journalctl: unrecognized option '--output-fields=MESSAGE'")
numbers, lines = range(1, 50_001), int(flags.get("--lines", 0))
if "--reverse" in flags:
    numbers = numbers[-lines::-1] if lines else numbers[::-1]
elif lines and "--since" not in flags:
    numbers = numbers[-lines:]
for number in numbers[: lines or None]:
    print(json.dumps({"__REALTIME_TIMESTAMP": str(number), "__CURSOR": "c" * 200, "MESSAGE": f"line {number}"}))
"""


@pytest.mark.parametrize("version", [219, 239])
def test_an_old_journalctl_gives_the_newest_lines(version):
    program = sandbox.write("bin/journalctl", f"#!{sys.executable} -S\nVERSION = {version}{OLD_JOURNALCTL}", 0o755)
    os.environ["PATH"] = os.path.dirname(program)
    lines = read_journal(OutputPlace((), "journald", "journald", address="7"), started_at=1).data.splitlines()
    assert (lines[-2:], len(lines)) == ([b"line 49999", b"line 50000"], HELPER_LINES)


@pytest.mark.live(root=True)
@pytest.mark.needs("tmux", "real root")
def test_root_reads_another_users_pane():
    subprocess.run(["tmux", "new-session", "-d", shlex.join(SPEAKER)], check=True, user=sandbox.USER_ID, cwd="/tmp")
    os.chdir("/tmp")
    assert introspect_until(speaker_pid(), "429")["stdout_source"] == "tmux pane %0"


def test_a_helper_that_hangs_or_floods_is_cut_off():
    assert "did not answer" in run_bounded(["sleep", "600"], timeout_s=0.1, limit_bytes=10).failure
    assert run_bounded(["yes"], timeout_s=30, limit_bytes=4) == (b"y\ny\n", None)
    assert "cannot be run" in run_bounded(["no-such-program"], timeout_s=30, limit_bytes=4).failure
    assert children(os.getpid()) == []


def test_a_pipe_keeps_its_bytes():
    child = start(SPEAKER, **PIPES)
    found = local_process_introspect(speaker_pid())
    assert (found["stdout_tail"], found["error_counts"]) == (None, {})
    assert "pipe" in found["stdout_unavailable"]
    assert "tee FILE" in found["stdout_unavailable"]
    assert (read_line(child.stdout), read_line(child.stderr)) == ("first", "HTTP 429")


def test_a_terminal_keeps_its_bytes():
    keyboard, terminal = os.openpty()
    start(SPEAKER, stdin=terminal, stdout=terminal)
    pid = speaker_pid()
    os.write(keyboard, b"typed\n")
    assert "terminal" in local_process_introspect(pid)["stdout_unavailable"]
    assert (read_line(keyboard), read_line(terminal)) == ("first", "typed")


def test_a_leased_log_is_left_unopened():
    code = """
        import fcntl
        os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 1)
        fcntl.fcntl(1, fcntl.F_SETLEASE, fcntl.F_WRLCK); print(file=sys.stderr); time.sleep(600)
    """
    child = start(python(code), **PIPES)
    read_line(child.stderr)
    assert "lease" in local_process_introspect(child.pid)["stdout_unavailable"]
    assert alive(child.pid)
    assert "ACTIVE" in Path("/proc/locks").read_text()


@pytest.mark.parametrize("filler", [b"an old line\n", b"endless ", None], ids=["lines", "one line", "sparse"])
def test_only_the_end_of_a_huge_log_is_read(filler):
    with open("log", "wb") as log:
        log.write(filler * (24_000_000 // len(filler))) if filler else log.seek(10 << 30)
        log.write(b"the last words\n")
    pid, before = sleeper_on("log"), bytes_read_so_far()
    tracemalloc.start()
    tail = local_process_introspect(pid)["stdout_tail"]
    assert tracemalloc.get_traced_memory()[1] < 20 << 20
    assert bytes_read_so_far() - before < 4.5 * 2**20
    assert tail.endswith("the last words")
    assert len(tail) < 2100


def test_a_planted_token_and_escape_codes_reach_no_output():
    token = "ghp_" + "Zq7" * 12
    with open(f"{token}.log", "w") as log:
        log.write(f"password=Zq7Zq7\nHTTP 429 \u202e\x1b]0;x\x07 for {token}, retrying in 9 minutes\n")
    found = introspect(sleeper_on(log.name), deep=True)
    assert found.diagnosis.state == "retrying"
    assert "Zq7" not in repr(found)
    assert introspection_text(found, Page()).replace("\n", "").isprintable()


@pytest.mark.needs("py-spy")
def test_a_python_stack_without_a_pause():
    code = """
        import ctypes
        ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # where Yama is on, lets py-spy in
        def wait_for_the_oracle(): print(); time.sleep(600)
        wait_for_the_oracle()
    """
    child = start(python(code), **PIPES)
    read_line(child.stdout)
    wait_until(lambda: "sleep" in Path(f"/proc/{child.pid}/wchan").read_text())
    switches = Path(f"/proc/{child.pid}/status").read_text().partition("voluntary")[2]
    assert introspect(child.pid, deep=True).stacks[0].frames[0].startswith("wait_for_the_oracle")
    assert Path(f"/proc/{child.pid}/status").read_text().partition("voluntary")[2] == switches
    assert children(os.getpid()) == [child.pid]


@pytest.mark.parametrize(
    "arguments", [{"pid": 0}, {"pid": "12"}, {"pid": True}, {"pid": 2**40}, {"pid": 1, "lines": -1}]
)
def test_what_the_descriptor_forbids_is_refused(arguments):
    assert not jsonschema.Draft202012Validator(TOOL_DESCRIPTOR["input_schema"]).is_valid(arguments)
    with pytest.raises(TriageError, match="Give a whole number"):
        local_process_introspect(**arguments)
