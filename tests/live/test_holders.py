import os

import pytest

from process_triage.host.linux.holders import find_holders
from process_triage.model.snapshot import Holder
from tests.support.processes import PIPES, python, read_line, start

pytestmark = pytest.mark.live

HOLD_AT = """
    given, fd, open_below = map(int, sys.argv[1:])
    os.dup2(given, 900), os.close(given)
    for other in range(3, open_below): os.dup2(0, other)
    os.dup2(900, fd), os.close(900)
    print('ready'); signal.pause()
"""


def holder_at(pipe, fd, open_below):
    child = start(python(HOLD_AT, *map(str, (pipe, fd, open_below))), pass_fds=[pipe], **PIPES)
    read_line(child.stdout)
    return child.pid


def test_a_pipe_is_found_under_any_number():
    (reader, _), (unrelated, _) = os.pipe(), os.pipe()
    inode = os.fstat(reader).st_ino
    first, last, after_a_gap, after_many = (0, 8), (7, 8), (9, 8), (300, 300)
    pids = [holder_at(reader, *place) for place in (first, last, after_a_gap, after_many)]
    everyone = [holder_at(unrelated, *last), *pids]
    for has_rested in (None, lambda _: True, lambda _: False):
        assert find_holders(everyone, {inode}, has_rested) == {inode: tuple(Holder(pid, True, False) for pid in pids)}
