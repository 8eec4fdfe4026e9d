"""Importing this package registers every scene. One module holds one theme."""

import importlib
import pkgutil

from tests.incidents.registry import SCENES

for theme in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{theme.name}")

__all__ = ["SCENES"]
