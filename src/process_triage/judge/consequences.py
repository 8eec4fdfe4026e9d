"""What ending a family would cost, and how sure the judgement is."""

from functools import lru_cache

from process_triage.judge import posterior
from process_triage.judge.assessment import Assessment
from process_triage.model.candidate import (
    BlastRadius,
    Dependent,
    Derivation,
    EvidenceTerm,
    Member,
    Posterior,
    Relationship,
    Reversibility,
    Uncertainty,
    UncertaintyDriver,
)
from process_triage.model.settings import Level
from process_triage.model.units import count_of, format_size
from process_triage.options import Recommendation, Risk


def blast_radius(found: Assessment, members: tuple[Member, ...]) -> BlastRadius:
    ties, family = found.ties, found.family
    sizes = [member.memory_mb for member in members if member.memory_mb is not None]
    memory_mb = round(sum(sizes), 1) if len(sizes) == len(members) else None
    risk, why = _risk(found, members)
    holds = [f"listens on {', '.join(map(str, ties.ports))}"] if ties.ports else []
    holds += [f"holds {count_of(len(ties.locks), 'lock')}"] if ties.locks else []
    holds += [f"holds {next(iter(ties.gpus))}"] if ties.gpus else []
    roots = frozenset(family.roots)
    return BlastRadius(
        memory_mb=memory_mb,
        cpu_pct=round(found.view.cpu_pct(family.members), 1),
        child_count=len(members) - 1,
        connection_count=max(len(ties.sockets), len(ties.clients)) if ties.is_whole else None,
        open_files=len(ties.open_files) if ties.is_whole else None,
        dependent_processes=tuple(
            Dependent(member.pid, _relationship(member, family.top, roots), member.cmd_short) for member in members[1:]
        ),
        risk_level=risk,
        summary="; ".join((f"{count_of(len(members), 'process', 'processes')}, {format_size(memory_mb)}", *holds, why)),
    )


def _relationship(member: Member, top: int, roots: frozenset[int]) -> Relationship:
    if member.pid in roots:
        return "sibling"
    return "child" if member.ppid == top else "descendant"


def _risk(found: Assessment, members: tuple[Member, ...]) -> tuple[Risk, str]:
    view, ties = found.view, found.ties
    if found.is_zombie:
        return "none", "already dead"
    if found.family.top == 1 or any(s.protected for m in members for s in view.program(m.pid).signatures):
        return "critical", "part of the system"
    if ties.clients:
        return "high", f"has {count_of(len(ties.clients), 'outside client')}"
    if len({member.uid for member in members if member.uid is not None}) > 1:
        return "high", "holds another user's processes"
    if any(view.program(member.pid).role == "multiplexer" and member.pid in view.children for member in members):
        return "high", "holds terminal sessions"
    if _has_data_at_risk(found):
        return "medium", "may lose unsaved data"
    if found.seen.shows("connection", "line", "error_terminal") or not ties.is_whole:
        return "medium", "is connected to other processes" if ties.is_whole else "cannot be read in full"
    return "low", "nothing depends on it"


def _has_data_at_risk(found: Assessment) -> bool:
    signatures = (found.view.program(pid).signature for pid in found.family.members)
    keeps_state = any(signature.holds_unsaved_state for signature in signatures if signature)
    return not found.is_zombie and (
        keeps_state or any(veto.name in ("producing", "computing") for veto in found.vetoes)
    )


def reversibility(found: Assessment) -> Reversibility:
    """Reversible means that starting it again restores all that a kill takes."""
    if found.is_zombie:
        return Reversibility(True, ("Nothing to recover: it has already ended.",), False)
    signature, identity = found.view.program(found.real_pid).signature, found.view.identity(found.family.top)
    options = [f"Start it again through {found.supervision.type}."] if found.supervision else []
    options += [signature.restart] if signature and signature.restart else []
    if identity.cwd and not identity.cwd_is_deleted:
        options.append(f"Run its command again in {identity.cwd}.")
    at_risk = _has_data_at_risk(found)
    return Reversibility(bool(options) and not at_risk and found.ties.is_whole, tuple(options), at_risk)


def level_of(probability: float) -> Level:
    return "high" if probability >= 0.95 else "medium" if probability >= 0.75 else "low"


def uncertainty(found: Assessment, derivation: Derivation, confidence_level: float) -> Uncertainty:
    drivers = [UncertaintyDriver(veto.name, "high", veto.detail) for veto in found.vetoes if found.is_orphan]
    if found.is_orphan and not found.grounds:
        drivers.append(UncertaintyDriver("intent", "high", "nothing shows whether it was left running on purpose"))
    if found.is_proved_leak and found.grounds[0].name == "dormant":
        note = "a job that acts more rarely than dormant_after looks the same"
        drivers.append(UncertaintyDriver("intent", "medium", note))
    if not found.is_zombie:
        note = f"activity was sampled for {found.view.snapshot.sample_s:.1f} s"
        drivers.append(UncertaintyDriver("sample_length", "medium" if found.trouble else "low", note))
    robustness = _robustness(derivation.prior, derivation.terms, derivation.decision.allowed)
    return Uncertainty(round(confidence_level, 4), tuple(drivers), robustness)


@lru_cache(256)  # the leaks of one launcher have the same evidence
def _robustness(prior: Posterior, terms: tuple[EvidenceTerm, ...], allowed: tuple[Recommendation, ...]) -> Level:
    """How the class and the action stand up to leaving out each term in turn."""
    belief = posterior.combine(prior, terms)
    believed, action = posterior.most_likely(belief), posterior.decide(belief, allowed).action
    changes = 0
    for index in range(len(terms)):
        without = posterior.combine(prior, terms[:index] + terms[index + 1 :])
        same_action = posterior.decide(without, allowed).action == action
        changes += not same_action or posterior.most_likely(without) != believed
    return "high" if changes == 0 else "medium" if changes == 1 else "low"
