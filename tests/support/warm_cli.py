"""`pt` in a fork of the test's process, which has already imported it. Importing is most of a short command's cost.

It is a process of its own that enters by the installed command's `main`, so flags, streams, exit codes, state and
signals are real. To test what pt imports, how it starts, or what its own command line matches, use `cli`.
"""

import functools
import importlib
import os
import pkgutil
import sys
import traceback

import process_triage
from process_triage.cli.main import main
from tests.support import cli, processes, sandbox

READ_AT_START = ("PYTHON", "LC_", "PT_HOST")
_MODULES = [
    importlib.import_module(each.name) for each in pkgutil.walk_packages(process_triage.__path__, "process_triage.")
]
# What the test's process has learnt of its machine may not hold for pt, as after `seccomp.deny`.
_HOST_CACHES = [
    value
    for module in _MODULES
    if ".host." in module.__name__
    for value in vars(module).values()
    if hasattr(value, "cache_clear")
]


def _become_pt(arguments, variables):
    """Runs just before Popen's exec, and does by hand what that and a new interpreter would."""
    sandbox.libc.prctl(sandbox.PR_SET_DUMPABLE, 1)
    os.environ.update(variables)
    if any(name.startswith(READ_AT_START) for name in os.environ) or not sandbox.show_environment():
        return  # to the exec, which can honour any environment
    try:
        sandbox.retitle(b"pt")
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        for cache in _HOST_CACHES:
            cache.cache_clear()
        sys.argv = [cli.PT, *map(str, arguments)]
        sys.stdin, sys.stdout, sys.stderr = (open(fd, mode, closefd=False) for fd, mode in enumerate("rww"))  # noqa: SIM115
        main()
        os._exit(0)
    except SystemExit as ending:
        os._exit(ending.code)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(1)


def _in_place_of_exec(arguments, variables):
    return {"preexec_fn": functools.partial(_become_pt, arguments, variables), "restore_signals": False}


def start(*arguments, **options):
    """As `processes.start([PT, *arguments])`."""
    return processes.start([cli.PT, *map(str, arguments)], **_in_place_of_exec(arguments, {}), **options)


def pt(*arguments, env=None, **options):
    """As `cli.pt`."""
    return cli.pt(*arguments, env=env, **_in_place_of_exec(arguments, env or {}), **options)


plan = functools.partial(cli.plan, through=pt)
apply = functools.partial(cli.apply, through=pt)
