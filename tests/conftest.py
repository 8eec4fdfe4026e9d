"""Runs each `live` test in its own sandbox, skips what cannot run here, and fails a skip in CI."""

import functools
import gc
import inspect
import os
import shutil
import sys

import pytest

# Each worker would otherwise rewrite every assertion anew, and search a growing heap for garbage all the while.
sys.dont_write_bytecode = False
gc.disable()

pytest.register_assert_rewrite("tests.support")

from hypothesis import settings  # noqa: E402 - pytest rewrites it too

from tests.support import sandbox  # noqa: E402 - imported after asking for its asserts to be rewritten
from tests.support.cgroups import fresh_cgroup, limited_cgroup  # noqa: E402, F401 - fixtures

collect_ignore = ["machine"]  # `make test-machine` names it

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """A collection that visits the modules would also copy their pages in every fork."""
    gc.freeze()
    gc.enable()


def pytest_runtest_setup(item):
    if item.get_closest_marker("live") and (reason := sandbox.unavailable_reason()):
        pytest.skip(reason)
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if program == "real root":
                if not sandbox.HAS_REAL_ROOT:
                    pytest.skip("needs real root: a user namespace has only one user")
            elif not shutil.which(program, path=sandbox.SEARCH_PATH):
                pytest.skip(f"{program} is not installed; .ci/install-programs installs it")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    marker = pyfuncitem.get_closest_marker("live")
    if marker is None:
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    try:
        sandbox.run(functools.partial(pyfuncitem.obj, **arguments), **marker.kwargs)
    except sandbox.SandboxFailure as failure:
        raise pytest.fail.Exception(str(failure), pytrace=False) from None
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI. {report.longrepr[-1]}"
    return report
