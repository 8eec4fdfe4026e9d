"""One guest serves every scene, so each scene ends what it started."""

import contextlib
from pathlib import Path

import pytest

from tests.machine.guest import Guest, booted
from tests.machine.scene import Scene


def pytest_addoption(parser):
    parser.addoption("--guest", metavar="DIR", help="use the guest that `make guest` keeps up")


@pytest.fixture(scope="session")
def guest(request):
    folder = request.config.getoption("--guest")
    with contextlib.nullcontext(Guest(folder)) if folder else booted() as running:
        if folder:
            running.install_checkout()
        running.put(["leave.py", "python-base.sh"], "/opt/scenes", beside=Path(__file__).parent)
        yield running


@pytest.fixture
def scene(guest):
    with contextlib.ExitStack() as undo:
        yield Scene(guest, undo)
