"""`capabilities`: what pt can see and do here. A broken config or state folder is a finding, not a failure."""

import os
import platform
from collections.abc import Iterator
from importlib.util import find_spec

from process_triage.context import Context, open_context, stamp, this_moment
from process_triage.host import HOST
from process_triage.host.interface import checked
from process_triage.host.stacks.tools import find_py_spy
from process_triage.model.errors import TriageError, missing_extra
from process_triage.model.replies import BudgetBalance, Capabilities, Capability
from process_triage.model.settings import Config
from process_triage.model.version import VERSION

EXTRA_MODULES = {"tui": "textual", "mcp": "mcp", "fleet": "ansible_runner"}


def capabilities(config_path: str | None = None) -> Capabilities:
    machine = HOST.machine()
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
        capabilities=(*HOST.capabilities(machine), config, *state, *_extras()),
    )


def _broken(name: str, error: TriageError) -> Capability:
    return Capability(name, "missing", error.problem.message, error.problem.recovery_action)


def _state(folder: str) -> Capability:
    shown = os.fsencode(folder).decode(errors="backslashreplace")
    if os.access(folder, os.W_OK):
        return Capability("state", "ok", shown)
    return Capability("state", "missing", f"{shown} is read-only", "Point PT_DATA_DIR at a folder that you can write.")


def _budget(context: Context) -> BudgetBalance:
    terms, balance = context.config.budget, context.store.ledger.balance(this_moment())
    kills_left = int(round(balance / terms.min_charge, 6))
    return BudgetBalance(round(balance, 6), terms.capacity, terms.refill_per_day, terms.min_charge, kills_left)


def _budget_check(budget: BudgetBalance) -> Capability:
    left = f"{budget.balance:.3g} of {budget.capacity:g} left"
    return checked(
        "budget",
        budget.kills_left != 0,
        f"{left}: at most {budget.kills_left} unattended kills",
        f"{left}: no unattended kill can be paid for",
        f"It refills by {budget.refill_per_day:g} a day. Kills confirmed at a terminal are free.",
    )


def _extras() -> Iterator[Capability]:
    installed = {extra: find_spec(module) is not None for extra, module in EXTRA_MODULES.items()}
    installed["stacks"] = find_py_spy() is not None
    for extra, is_there in installed.items():
        remedy = missing_extra(extra, "This").problem.recovery_action
        name = f"extra_{extra}"
        yield Capability(name, "ok", "installed") if is_there else Capability(name, "missing", "not installed", remedy)
