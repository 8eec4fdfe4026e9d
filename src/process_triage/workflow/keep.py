"""`keep`: pins families by identity, so that no action reaches them."""

from collections.abc import Sequence

from msgspec.structs import replace

from process_triage.context import Context, stamp
from process_triage.host import HOST
from process_triage.model.candidate import Candidate
from process_triage.model.errors import TriageError, bad_argument
from process_triage.model.replies import Kept, PinnedFamily
from process_triage.model.snapshot import pid_of
from process_triage.store.invoker_pins import InvokerPins
from process_triage.store.state import Pin, Pins
from process_triage.workflow.explain import explain

MEMBERSHIP_SAMPLE_S = 0.05  # who belongs to a family does not depend on its activity


def keep(context: Context, *, add: Sequence[int] = (), remove: Sequence[int] = ()) -> Kept:
    """Any member's PID names its family. With no PID, only lists the pins."""
    pins = context.store.pins
    HOST.machine()
    holding = _live_pins(context)
    removed = list(dict.fromkeys(pin for pid in remove for pin in _pins_of(pid, holding)))
    selection = replace(context.config.selection, sample_s=MEMBERSHIP_SAMPLE_S)
    families = explain(context, pids=add, selection=selection).candidates if add else ()
    with context.store.database.transaction():
        _change(pins, families, removed)
    if context.invoker_pins:
        _change_for_invoker(context, context.invoker_pins, families, removed)
    return Kept(
        **stamp("keep"),
        warnings=tuple(context.warnings),
        added=tuple(PinnedFamily(family.pid, family.start_id, family.cmd_short) for family in families),
        removed=tuple(map(_shown, removed)),
        pins=tuple(map(_shown, _live_pins(context))),
    )


def _change(pins: Pins, families: Sequence[Candidate], removed: Sequence[Pin]) -> None:
    pins.remove([pin.top_start_id for pin in removed])
    for family in families:
        pins.add([member.start_id for member in family.members], family.cmd_short)


def _change_for_invoker(
    context: Context, theirs: InvokerPins, families: Sequence[Candidate], removed: Sequence[Pin]
) -> None:
    """What `sudo pt keep` pins must also hold against that user's plain `pt clean`, which cannot read root's pins."""
    tops, name = {pin.top_start_id for pin in removed}, theirs.invoker.name
    for folder in theirs.folders:
        added = families if folder == theirs.folders[0] else ()
        if folder == context.store.folder:
            continue
        if added or any(pin.top_start_id in tops for pin in theirs.held_in(folder)):
            try:
                with theirs.editing(folder) as pins:
                    _change(pins, added, removed)
            except TriageError as error:
                cause = error.problem.message
                context.warn(f"Only root's pins were changed: {cause} Run the same command as {name}, without sudo.")


def _live_pins(context: Context) -> list[Pin]:
    """The rest are not deleted: they may be alive in another PID namespace, or on a host that shares this home."""
    by_top: dict[str, Pin] = {}
    for pin in (*context.store.pins.all(), *(context.invoker_pins.all() if context.invoker_pins else ())):
        first = by_top.get(pin.top_start_id, pin)
        by_top[pin.top_start_id] = replace(first, start_ids=tuple(dict.fromkeys(first.start_ids + pin.start_ids)))
    return [pin for pin in by_top.values() if any(map(HOST.find, pin.start_ids))]


def _pins_of(pid: int, pins: list[Pin]) -> list[Pin]:
    if found := [pin for pin in pins if pid in map(pid_of, (pin.top_start_id, *pin.start_ids))]:
        return found
    raise bad_argument(f"PID {pid} is not pinned.", "See what is: pt keep --list")


def _shown(pin: Pin) -> PinnedFamily:
    return PinnedFamily(pid_of(pin.top_start_id), pin.top_start_id, pin.cmd_short)
