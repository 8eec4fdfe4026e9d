"""`capabilities`: what pt can see and do here. A broken config or state folder is a finding, not a failure."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from process_triage.context import Context, open_context, stamp, this_moment
from process_triage.host import abilities, procfs
from process_triage.model.errors import TriageError, missing_extra
from process_triage.model.replies import BudgetBalance, Capabilities, Capability
from process_triage.model.settings import Config
from process_triage.model.snapshot import Machine
from process_triage.model.version import VERSION

EXTRA_MODULES = {"tui": "textual", "mcp": "mcp", "fleet": "ansible_runner"}


def capabilities(config_path: str | None = None) -> Capabilities:
    machine = procfs.read_machine()
    try:
        context, config = open_context(config_path), Capability("config", "ok", "valid")
    except TriageError as error:
        context, config = Context(Config()), _broken("config", error)
    with context:
        try:
            context.pinned()  # under sudo, the invoking user's must be readable too
            budget = _budget(context)
            state = [_state(context.store.folder), _budget_check(budget)]
        except TriageError as error:
            budget, state = None, [_broken("state", error)]
    return Capabilities(
        **stamp("capabilities"),
        warnings=tuple(context.warnings),
        version=VERSION,
        kernel=os.uname().release,
        python=platform.python_version(),
        uid=os.geteuid(),
        budget=budget,
        capabilities=(*_reach(machine), *_kernel(), config, *state, *_extras()),
    )


def _check(name: str, works: bool, when_it_does: str, otherwise: str, remedy: str | None) -> Capability:
    return Capability(name, "ok", when_it_does) if works else Capability(name, "limited", otherwise, remedy)


def _broken(name: str, error: TriageError) -> Capability:
    return Capability(name, "missing", error.problem.message, error.problem.recovery_action)


def _reach(machine: Machine) -> Iterator[Capability]:
    yield _check(
        "pid_namespace",
        not machine.is_sandboxed,
        "pt is in no container or sandbox",
        "pt sees only this container's or sandbox's processes",
        "Run pt outside it, or share the host's processes: docker run --pid=host, or hostPID in Kubernetes.",
    )
    yield _check(
        "other_users",
        abilities.has_capability(abilities.CAP_SYS_PTRACE) and abilities.has_capability(abilities.CAP_KILL),
        "every user's processes can be read and signalled",
        "only your own processes can be judged in full",
        "For other users' processes, run pt as root, with CAP_SYS_PTRACE and CAP_KILL.",
    )
    hidepid = procfs.hidepid()
    yield _check(
        "hidepid",
        hidepid is None or abilities.has_capability(abilities.CAP_SYS_PTRACE),
        "/proc lists every process",
        f"/proc has hidepid={hidepid}, so other users' processes are hidden",
        "Run pt as root, or join the group in /proc's gid= mount option.",
    )
    scope = abilities.yama_scope()
    yield _check(
        "yama",
        scope == 0 or (scope < 3 and abilities.has_capability(abilities.CAP_SYS_PTRACE)),
        "system calls and stacks can be read",
        f"ptrace_scope is {scope}: pipes are probed by reopening; system calls and stacks are hidden",
        "Run pt as root for stacks and exact waits." if scope < 3 else "Only a reboot lowers ptrace_scope from 3.",
    )


def _kernel() -> Iterator[Capability]:
    yield _check(
        "pidfd",
        abilities.can_signal_through_pidfd(),
        "signals cannot reach a reused PID",
        "falls back to kill(2), straight after checking the start time",
        "Use Linux 5.3 or later, and allow pidfd_open and pidfd_send_signal in the seccomp profile.",
    )
    yield _check(
        "pidfd_getfd",
        abilities.can_copy_descriptors(),
        "pipes are probed through a copy, where Yama allows",
        "falls back to reopening pipes; one with O_ASYNC stays unknown",
        "Use Linux 5.6 or later, and allow pidfd_getfd in the seccomp profile.",
    )
    yield _check(
        "netlink",
        abilities.can_dump_unix_sockets(),
        "the peers of Unix sockets can be found",
        "Unix sockets stay unexplained, so their holders are at most review",
        "Load the unix_diag module, and allow AF_NETLINK sockets.",
    )
    yield _check(
        "idle_time",
        abilities.has_scheduler_times(),
        "the kernel says when each thread last ran",
        "idleness is known only by comparing with earlier scans",
        "Run pt now and then, or use a kernel that has /proc/PID/sched.",
    )
    yield _check(
        "io_counters",
        abilities.can_read("io"),
        "futile spinning can be told from work",
        "futile spinning cannot be told from work",
        "Use a kernel with CONFIG_TASK_IO_ACCOUNTING.",
    )


def _state(folder: str) -> Capability:
    shown = procfs.decode(os.fsencode(folder))
    if os.access(folder, os.W_OK):
        return Capability("state", "ok", shown)
    return Capability("state", "missing", f"{shown} is read-only", "Point PT_DATA_DIR at a folder that you can write.")


def _budget(context: Context) -> BudgetBalance:
    terms, balance = context.config.budget, context.store.ledger.balance(this_moment())
    kills_left = int(round(balance / terms.min_charge, 6)) if terms.min_charge else None
    return BudgetBalance(round(balance, 6), terms.capacity, terms.refill_per_day, terms.min_charge, kills_left)


def _budget_check(budget: BudgetBalance) -> Capability:
    left = f"{budget.balance:.3g} of {budget.capacity:g} left"
    return _check(
        "budget",
        budget.kills_left != 0,
        left if budget.kills_left is None else f"{left}: at most {budget.kills_left} unattended kills",
        f"{left}: no unattended kill can be paid for",
        f"It refills by {budget.refill_per_day:g} a day. Kills confirmed at a terminal are free.",
    )


def _extras() -> Iterator[Capability]:
    search_path = os.pathsep.join((os.path.dirname(sys.executable), os.environ.get("PATH", "")))
    installed = {extra: find_spec(module) is not None for extra, module in EXTRA_MODULES.items()}
    installed["stacks"] = shutil.which("py-spy", path=search_path) is not None
    for extra, is_there in installed.items():
        remedy = missing_extra(extra, "This").problem.recovery_action
        name = f"extra_{extra}"
        yield Capability(name, "ok", "installed") if is_there else Capability(name, "missing", "not installed", remedy)
