"""A change in a process's folder at the moment that it last ran: its own step, or a neighbour's?"""

import time

import pytest

from process_triage.host.scan import Scan
from tests.support.processes import PIPES, leak, python, read_line, start

pytestmark = pytest.mark.live
# Each turn comes on a whole second of the shared clock. Two writes at the start make it a program that writes.
TURNS = """
    os.write(1, b"rea"); os.write(1, b"dy\\n")
    for turn in range(600):
        time.sleep(1 - time.monotonic() % 1)
        {step}
"""
APPEND = "open('neighbour.log', 'a').write('1')"
WRITE = "open(f'frame{turn}', 'w').write('1')"


def traces_of(step, *, beside=None):
    pid = leak(TURNS.format(step=step))
    if beside:
        read_line(start(python(TURNS.format(step=beside)), **PIPES).stdout)
    time.sleep(4.4 - time.monotonic() % 1)  # past its start-up, and between two turns
    scan = Scan()
    scan.read_identities([pid])
    scan.read_descriptors([pid])
    scan.read_closeups([pid], with_traces=True)
    return scan.snapshot().closeups[pid].named_files_written


def test_an_empty_turn_is_not_credited_with_a_neighbours_file():
    assert traces_of("pass", beside=APPEND) == ()


@pytest.mark.parametrize("step", [WRITE, "os.mkdir(f'frame{turn}')"], ids=["writes", "moves no byte"])
def test_a_turn_that_works_keeps_its_trace(step):
    assert traces_of(step)
