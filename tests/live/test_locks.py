"""The mark that a command is at work on a session, as each kind of pt sees it."""

import subprocess
import sys

import pytest

from process_triage.store import locks
from tests.support import mac

pytestmark = pytest.mark.live

# Each asks when it reads a line, and takes the mark after its first answer.
TODAY = """
from process_triage.store import locks
input(); print(locks.is_running('s/1'))
input()
with locks.running_on('s/1'):
    with locks.running_on('s/1'):
        pass
    print(locks.is_running('s/1')); input()
"""
VERSION_1_0_0 = """
import fcntl, struct
def ask(command, kind): return fcntl.fcntl(file, command, struct.pack('h30x', kind))
input(); file = open('s/1/running.lock')
print(struct.unpack_from('h', ask(fcntl.F_OFD_GETLK, fcntl.F_WRLCK))[0] != fcntl.F_UNLCK)
input(); ask(fcntl.F_OFD_SETLK, fcntl.F_RDLCK); print(True); input()
"""


@pytest.mark.parametrize("code", [TODAY, VERSION_1_0_0], ids=["on a Mac", "1.0.0"])
def test_two_commands_see_each_other_and_a_killed_one_leaves_no_mark(code):
    mac.pretend()
    other = subprocess.Popen([sys.executable, "-uc", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def next_answer():
        other.stdin.write(b"\n")
        return other.stdout.readline()

    with locks.running_on("s/1"):
        assert locks.is_running("s/1")  # asking must not drop the mark
        assert next_answer() == b"True\n"
        assert next_answer() == b"True\n"
    assert locks.is_running("s/1")
    other.kill()
    other.wait()
    assert not locks.is_running("s/1")
