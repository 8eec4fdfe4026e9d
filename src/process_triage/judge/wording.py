"""Says an assessment in plain words, from the family's own facts."""

from collections.abc import Iterator

from process_triage.judge import containers, outlets
from process_triage.judge.assessment import Assessment
from process_triage.judge.grounds import GroundName
from process_triage.judge.signs import VETO_IN_BRIEF, VETO_OF, SignKind, Veto
from process_triage.model.candidate import Fact
from process_triage.model.snapshot import Descriptor
from process_triage.model.units import count_of, format_duration
from process_triage.options import Recommendation

DEAD_ENDS = {"pipe": "a pipe with no reader", "unix": "a closed socket", "terminal": "a closed terminal"}
BRIEF_GROUNDS: dict[GroundName, str] = {
    "run_ended": "its run is over",
    "launcher_asked": "its agent asked",
    "launcher_ended": "launcher ended",
    "client_gone": "client gone",
    "can_never_wake": "waits forever",
    "futile_spin": "useless busy loop",
    "folder_gone": "folder deleted",
    "dormant": "long idle",
}
CLIENT_LEFT = "it was started in a container with -i, and its client has left"
BRIEF_SIGNS: dict[SignKind, str] = {"visit": "recently used", "possible_visit": "may be in use"}


def describe_dead_end(descriptor: Descriptor) -> str:
    return DEAD_ENDS.get(descriptor.kind, "a deleted file")


def observations(found: Assessment) -> tuple[Fact, ...]:
    view, top = found.view, found.family.top
    facts = []
    if found.is_zombie:
        facts.append(Fact("zombie", f"its parent {view.describe(view.table[top].ppid)} has not reaped it"))
    elif top in view.lost_clients:
        facts.append(Fact("client_gone", CLIENT_LEFT))
    elif found.family.owner == "gone":
        facts.append(Fact("orphan", f"it was adopted by {view.describe(view.table[top].ppid)}"))
    if found.dead_output and top not in view.lost_clients:
        facts.append(Fact("dead_output", f"its output goes to {describe_dead_end(found.dead_output)}"))
    if view.identity(top).cwd_is_deleted:
        facts.append(Fact("folder_deleted", "its working folder is deleted"))
    if found.trouble:
        facts.append(Fact(found.trouble.name, found.trouble.detail))
    if found.seen.lost_listener:
        facts.append(Fact("unreachable", outlets.describe_loss(found.seen.lost_listener)))
    if found.pile_size:
        facts.append(Fact("pile", f"it is one of {found.pile_size} copies of a daemon"))
    if found.seen.idle_s is not None and found.seen.idle_s >= 60:
        facts.append(Fact("idle", f"it has been idle for at least {format_duration(found.seen.idle_s)}"))
    if view.table[top].state == "T":
        facts.append(Fact("stopped", "it is stopped"))
    return tuple(facts)


def rules_that_fired(found: Assessment) -> Iterator[str]:
    """For PT_DEBUG, which also shows the families that are not listed."""
    yield f"its parent is {found.family.owner or 'out of sight'}"
    yield from (f"launcher {each.name}, state {each.state}: {each.evidence}" for each in found.origin.chain)
    yield from (f"ground {ground.name}: {ground.detail}" for ground in found.grounds)
    for sign in found.seen.signs:
        fate = f"veto {VETO_OF[sign.kind]}" if sign in found.objections else "overridden"
        yield f"{fate}, sign {sign.kind}: {sign.detail}"
    if found.trouble:
        yield f"misbehaves, {found.trouble.name}: {found.trouble.detail}"
    if found.protection:
        yield f"protected: {found.protection.reason}"
    yield f"{'listed' if found.is_listed else 'not listed'}; the rules allow {' or '.join(found.allowed)}"


def explain(found: Assessment, action: Recommendation) -> tuple[str, str]:
    """A few words for a table, and one sentence."""
    brief, sentence = _reasons(found, action)
    return brief, f"{sentence[0].upper()}{sentence[1:]}."


def _reasons(found: Assessment, action: Recommendation) -> tuple[str, str]:
    view, top, protection = found.view, found.family.top, found.protection
    if found.is_zombie:
        parent, zombies = view.table[top].ppid, count_of(len(found.family.members), "zombie")
        return f"zombie of PID {parent}", f"its parent {view.describe(parent)} has not reaped {zombies}"
    if protection and not protection.is_only_roots:
        return "pinned" if protection.kind == "pinned" else "protected", f"it is left alone: {protection.reason}"
    if found.is_proved_leak:
        case = found.grounds[0].detail
        if protection:
            return "needs --include-root", f"{case}, but {protection.reason}"
        if action != "kill":
            return "likely a leak", f"{case}, but pt is not sure enough to recommend a kill"
        return BRIEF_GROUNDS[found.grounds[0].name], case
    if (claim := found.origin.claim).is_mine and claim.left_because:
        return "may be wanted", f"the calling agent asked for its own processes, but {claim.left_because}"
    if found.trouble:
        return found.trouble.brief, found.trouble.detail
    if not found.is_orphan:
        keeper = found.supervision.type if found.supervision else view.describe(view.table[top].ppid)
        if containers.is_entry(view, top) and (its := containers.container_of(view, top)):
            keeper = f"the {its.engine} container {its.label}"
        return "owned", f"it is not abandoned: it belongs to {keeper}"
    if action == "spare":
        return _why_cleared(found)
    return _doubt(found)


def _why_cleared(found: Assessment) -> tuple[str, str]:
    signs = found.seen.signs
    if found.origin.is_running and (launcher := next((sign for sign in signs if sign.kind == "launcher"), None)):
        return "launcher is running", f"its parent is gone, but {launcher.detail}"
    if not found.view.can_see(found.family.top):
        return "cannot be read", "this user cannot read it, so there is no evidence that it is abandoned"
    briefs: dict[Veto, str] = {"in_use": "in use", "producing": "making progress", "computing": "making progress"}
    if signs and (brief := briefs.get(VETO_OF[signs[0].kind])):
        return brief, f"its parent is gone, but {signs[0].detail}"
    return "left on purpose", "it seems to have been left running on purpose" + (
        f": {signs[0].detail}" if signs else ""
    )


def _doubt(found: Assessment) -> tuple[str, str]:
    if found.seen.is_unreachable and found.seen.lost_listener:
        return "unreachable", outlets.describe_loss(found.seen.lost_listener)
    if found.pile_size and not found.is_leftover:
        return (
            f"1 of {found.pile_size} copies",
            f"it is one of {found.pile_size} copies, and pt sees no client using it",
        )
    lead = "its parent is gone" if found.family.owner == "gone" else "it may have lost its parent"
    if (left_because := found.origin.claim.left_because) and found.origin.claim.runs and not found.grounds:
        return "left by pt run", f"it was started under pt run, whose command has exited, but {left_because}"
    if found.grounds:
        brief, suspicion = "", found.grounds[0].detail
    elif found.family.top in found.view.lost_clients:
        brief, suspicion = BRIEF_GROUNDS["client_gone"], CLIENT_LEFT
    elif found.is_leftover and found.origin.started_by:
        brief, suspicion = "left behind", f"{found.origin.started_by.name} left it running"
    elif found.dead_output:
        brief, suspicion = "orphan, no reader", f"{lead} and its output goes to {describe_dead_end(found.dead_output)}"
    elif found.view.identity(found.family.top).cwd_is_deleted:
        brief, suspicion = "folder deleted", f"{lead} and its folder is deleted"
    else:
        brief, suspicion = "idle orphan", lead
    if not found.objections:
        return brief, f"{suspicion}, but it may be a wanted job that is only waiting"
    sign = found.objections[0]
    return BRIEF_SIGNS.get(sign.kind) or VETO_IN_BRIEF[VETO_OF[sign.kind]], f"{suspicion}, but {sign.detail}"
