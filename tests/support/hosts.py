"""Chooses the host for every pt that a live test starts."""

import os

import pytest

from tests.support import mac

PORTABLE = ("portable", "mac")
ON_EVERY_HOST = pytest.mark.parametrize("host", ("linux", *PORTABLE))
ON_THE_PORTABLE_HOST = pytest.mark.parametrize("host", PORTABLE)


def use(host):
    if host == "portable":
        os.environ["PT_HOST"] = "portable"
    elif host == "mac":
        mac.pretend()
