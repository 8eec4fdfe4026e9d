"""Says an assessment in plain words, from the family's own facts."""

from process_triage.judge.assessment import Assessment
from process_triage.judge.grounds import describe_dead_end
from process_triage.model.candidate import Fact
from process_triage.model.settings import Recommendation
from process_triage.model.units import count_of, format_duration

BRIEF_GROUNDS = {
    "cut_off": "cut off, no owner",
    "homeless": "folder deleted",
    "futile": "spins in vain",
    "servant": "nobody to serve",
}
BRIEF_VETOES = {
    "in_use": "still connected",
    "producing": "has a file open",
    "computing": "may be computing",
    "unexplained": "not fully known",
    "meant_to_stay": "meant to stay?",
    "perhaps_meant_to_stay": "meant to stay?",
}


def observations(found: Assessment) -> tuple[Fact, ...]:
    view, top = found.view, found.family.top
    facts = []
    if found.is_zombie:
        facts.append(Fact("zombie", f"its parent {view.describe(view.table[top].ppid)} has not collected it"))
    elif found.family.owner == "gone":
        facts.append(Fact("orphan", f"it was adopted by {view.describe(view.table[top].ppid)}"))
    if found.dead_output:
        facts.append(Fact("dead_output", f"its output goes to {describe_dead_end(found.dead_output)}"))
    if view.identity(top).cwd_is_deleted:
        facts.append(Fact("folder_deleted", "its working folder is deleted"))
    if found.trouble:
        facts.append(Fact(found.trouble.name, found.trouble.detail))
    if found.pile_size:
        facts.append(Fact("pile", f"it is one of {found.pile_size} copies of a daemon"))
    if found.idle_s is not None and found.idle_s >= 60:
        facts.append(Fact("idle", f"it has been idle for at least {format_duration(found.idle_s)}"))
    if view.table[top].state == "T":
        facts.append(Fact("stopped", "it is stopped"))
    return tuple(facts)


def explain(found: Assessment, action: Recommendation) -> tuple[str, str]:
    """A few words for a table, and one sentence."""
    brief, sentence = _reasons(found, action)
    return brief, f"{sentence[0].upper()}{sentence[1:]}."


def _reasons(found: Assessment, action: Recommendation) -> tuple[str, str]:
    view, top, protection = found.view, found.family.top, found.protection
    if found.is_zombie:
        parent, zombies = view.table[top].ppid, count_of(len(found.family.members), "zombie")
        return f"zombie of PID {parent}", f"its parent {view.describe(parent)} has not collected {zombies}"
    if protection and not protection.is_only_roots:
        return "pinned" if protection.reason.endswith("pinned") else "protected", f"it is kept: {protection.reason}"
    if found.is_clear_leak:
        case = f"its owner is gone, {found.grounds[0].detail}, and nothing uses it"
        if protection:
            return "needs --include-root", f"{case}, but {protection.reason}"
        if action != "kill":
            return "likely a leak", f"{case}, but the odds fall short of a kill"
        return BRIEF_GROUNDS[found.grounds[0].name], case
    if found.trouble:
        return found.trouble.brief, found.trouble.detail
    if not found.is_orphan:
        keeper = found.supervision.type if found.supervision else view.describe(view.table[top].ppid)
        return "owned", f"it is no leak: it belongs to {keeper}"
    if action == "spare":
        return _why_cleared(found)
    return _doubt(found)


def _why_cleared(found: Assessment) -> tuple[str, str]:
    if found.is_served or found.ties.connections:
        return "in use", f"its parent is gone, but {found.vetoes[0].detail}"
    if found.makes_progress or found.has_veto("computing"):
        work = next(veto.detail for veto in found.vetoes if veto.name in ("producing", "computing"))
        return "making progress", f"it is detached and at work: {work}"
    if not found.view.can_see(found.family.top):
        return "cannot be read", "it cannot be read by this user, so nothing speaks against it"
    return "deliberate daemon", "it detached on purpose, as daemons do"


def _doubt(found: Assessment) -> tuple[str, str]:
    if found.pile_size:
        return f"1 of {found.pile_size} copies", f"it is one of {found.pile_size} copies, and no client is seen on it"
    if found.grounds:
        suspicion = found.grounds[0].detail
    elif found.dead_output:
        suspicion = f"its output goes to {describe_dead_end(found.dead_output)}"
    else:
        suspicion = "it is idle"
    lead = "its owner is gone and" if found.family.owner == "gone" else "it may have lost its owner and"
    if found.vetoes:
        return BRIEF_VETOES[found.vetoes[0].name], f"{lead} {suspicion}, but {found.vetoes[0].detail}"
    brief = "orphan, no reader" if found.dead_output else "idle orphan"
    return brief, f"{lead} {suspicion}, but it may be a job that waits to do its work"
