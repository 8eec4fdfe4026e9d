"""A new cgroup for one test. No existing one is changed."""

import contextlib
import os
import uuid
from pathlib import Path

import pytest

from tests.support import sandbox
from tests.support.processes import wait_until

CLONE_NEWCGROUP = 0x2000000


@pytest.fixture
def fresh_cgroup():
    """A new, empty child of this process's cgroup, removed afterwards."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    hierarchy = next((fields[1] for fields in mounts if fields[2] == "cgroup2"), None)
    if hierarchy is None:
        pytest.skip("needs cgroup v2")
    own = next(line[3:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::"))
    cgroup = Path(f"{hierarchy}{own}") / f"pt-test-{uuid.uuid4().hex}"
    try:
        cgroup.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup here: {error}")
    yield cgroup
    wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the cgroup to empty")
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


@pytest.fixture
def limited_cgroup(controller):
    """A new child of this process's cgroup under the test's `controller` parameter, removed afterwards."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    names = next((names for names in own if controller in names.split(",")), "")
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    in_v1 = [fields[1] for fields in mounts if fields[2] == "cgroup" and controller in fields[3].split(",")]
    hierarchies = in_v1 or [fields[1] for fields in mounts if fields[2] == "cgroup2"]
    try:
        cgroup = Path(f"{hierarchies[0]}{own[names]}") / f"pt-test-{uuid.uuid4().hex}"
        cgroup.mkdir()
    except (OSError, LookupError) as error:
        pytest.skip(f"cannot make a cgroup here: {error}")
    try:
        if not in_v1 and not (cgroup / f"{controller}.max").exists():
            pytest.skip(f"this cgroup does not hand the {controller} controller to its children")
        yield cgroup
    finally:
        for folder, _, _ in os.walk(cgroup, topdown=False):
            wait_until(lambda folder=folder: _was_removed(folder), "the cgroup to empty")


def _was_removed(folder):
    with contextlib.suppress(OSError):
        os.rmdir(folder)
    return not os.path.exists(folder)


def set_limit(cgroup, values_by_file):
    """Writes the first of the files that this version of cgroups has."""
    name = next(name for name in values_by_file if (cgroup / name).exists())
    (cgroup / name).write_text(str(values_by_file[name]))


def become_a_logged_in_user(cgroup):
    """Leaves this process as the ordinary user, seeing only `cgroup`, with a manager's share of it."""
    (cgroup / "cgroup.procs").write_text("0")
    sandbox.check_call(sandbox.libc.unshare(CLONE_NEWCGROUP | sandbox.CLONE_NEWNS), "unshare")
    sandbox.mount("none", "/sys/fs/cgroup", "tmpfs")
    sandbox.mount("none", "/sys/fs/cgroup", "cgroup2")
    sandbox.mount("none", "/run", "tmpfs", options="mode=755")
    share = Path("/sys/fs/cgroup/user.slice/user-1000.slice/user@1000.service")
    runtime = Path("/run/user/1000")
    for folder in (share, runtime, Path("/run/systemd/system")):
        folder.mkdir(parents=True)
    for path in (share, share / "cgroup.procs", share / "cgroup.subtree_control", runtime, sandbox.HOME):
        os.chown(path, sandbox.USER_ID, sandbox.USER_ID)
    (share / "cgroup.procs").write_text("0")
    os.setgroups([])
    os.setgid(sandbox.USER_ID)
    os.setuid(sandbox.USER_ID)
    sandbox.libc.prctl(sandbox.PR_SET_DUMPABLE, 1)
    os.environ["XDG_RUNTIME_DIR"] = str(runtime)


def put_in_cgroup(pid, path):
    """Covers the process's cgroup file with a fixture."""
    sandbox.as_admin(sandbox.bind, sandbox.write(f"cgroup-{pid}", f"0::{path}\n"), f"/proc/{pid}/cgroup")
