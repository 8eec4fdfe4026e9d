"""Importing this package registers every scene. One module holds one theme."""

from tests.zoo.registry import SCENES
from tests.zoo.scenes import daemons, intervals, logout, lookalikes, misbehaving, pipes, servants, servers

__all__ = ["SCENES", "daemons", "intervals", "logout", "lookalikes", "misbehaving", "pipes", "servants", "servers"]
