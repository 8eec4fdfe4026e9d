import os

import pytest

from tests.support import processes, sandbox


@pytest.mark.live
def test_sees_only_its_own_processes_as_an_ordinary_user():
    assert sorted(int(name) for name in os.listdir("/proc") if name.isdigit()) == [1, os.getpid()]
    assert os.getuid() == sandbox.USER_ID


@pytest.mark.live(root=True)
def test_an_orphan_goes_to_its_init():
    assert os.getuid() == 0
    assert processes.leak() in processes.children(1)


@pytest.mark.live
def test_a_pid_can_be_reused():
    first = processes.start(processes.python("pass"))
    first.wait()
    assert processes.reuse_pid(first.pid).pid == first.pid


def test_staging_outside_the_sandbox_is_refused():
    with pytest.raises(AssertionError, match="live"):
        processes.start(["true"])
