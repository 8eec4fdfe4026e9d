"""From a snapshot to its candidates."""

from functools import cached_property
from itertools import islice

from msgspec.structs import astuple, replace

from process_triage import debug
from process_triage.judge import attached, caller, consequences, containers, families, owners, piles, posterior, wording
from process_triage.judge.assessment import Assessment
from process_triage.judge.claims import Claims
from process_triage.judge.families import Family
from process_triage.judge.launchers import origin_of
from process_triage.judge.markers import Markers
from process_triage.judge.signs import Sign
from process_triage.judge.stuck import misbehaviour
from process_triage.judge.stuck.misbehaviour import Trouble
from process_triage.judge.view import MOST_ANCESTORS, View
from process_triage.model.candidate import Candidate, Evidence, Fact, Member, Supervisor
from process_triage.model.settings import Action
from process_triage.options import Recommendation


class Judgement:
    def __init__(self, view: View) -> None:
        self.view = view = attached.with_lost_clients(view)
        self._markers = Markers(view)
        self.orphans = families.orphan_families(view)
        self.claims = Claims(view, self._markers, self.orphans)
        self._callers = caller.claims_of_caller(self._markers, self.orphans)
        self._piles = families.pile_sizes(view, self.orphans)
        self._troubles = misbehaviour.find_troubles(view)

    @cached_property
    def listed(self) -> list[Assessment]:
        """Orphans first; then misbehaving processes, piles and zombies that no listed family holds."""
        found: list[Assessment] = []
        taken: set[int] = set()
        suspects = families.worth_a_close_look(self.view, self.orphans, self._markers)
        for family in sorted(
            dict.fromkeys((*suspects, *self._callers)) if self._callers else suspects,
            key=lambda family: len(family.members),
        ):
            if taken.isdisjoint(family.members) and self._may_list(family) and (one := self.assess(family)).is_listed:
                found.append(one)
                taken.update(family.members)
        self._spare_keepers_of_terminals(found)
        zombies = [family for family in families.zombie_families(self.view) if family.top not in taken]
        for pid in sorted(self._troubles, key=self.view.seniority):
            if pid not in taken and self.view.can_see(pid):
                family = self._below(pid)
                living = tuple(member for member in family.members if not self.view.table[member].is_zombie)
                found.append(self.assess(replace(family, members=living)))
                taken.update(living)
        for pile, trouble in piles.find_piles(self.view, taken).items():
            if taken.isdisjoint(pile.members):  # the copies in one pile may each keep another
                found.append(self.assess(pile, trouble))
                taken.update(pile.members)
        return found + [self.assess(family) for family in zombies]

    def _spare_keepers_of_terminals(self, orphans: list[Assessment]) -> None:
        """Ending the last holder of a terminal hangs up on whoever runs on it, and those are older."""
        keepers = [found for found in orphans if found.ties.inherited_ttys]
        doomed = {pid for found in orphans if keepers and found.is_proved_leak for pid in found.family.members}
        user_of = {row.tty: pid for pid, row in self.view.table.items() if pid not in doomed} if keepers else {}
        for found in sorted(keepers, key=lambda found: self.view.seniority(found.family.top)):
            if user := next(filter(None, map(user_of.get, found.ties.inherited_ttys)), None):
                detail = f"it keeps the terminal of {self.view.describe(user)} open"
                found.objections = [*found.objections, Sign("held_for_others", found.family.top, detail)]
                user_of.setdefault(self.view.table[found.family.top].tty, found.family.top)

    def _may_list(self, family: Family) -> bool:
        view, top = self.view, family.top
        is_own = view.identity(top).uid == view.snapshot.machine.observer_uid
        return view.can_see(top) or is_own or top in view.lost_clients

    @cached_property
    def listed_by_member(self) -> dict[int, Assessment]:
        return {pid: found for found in self.listed for pid in found.family.members}

    def assess_named(self, pid: int) -> Assessment:
        """The family that this process is the top of; for any other process, it and its descendants."""
        found = self.listed_by_member.get(pid)
        if found and found.family.top == pid:
            return found
        return self.assess_below(pid)

    def assess_below(self, pid: int) -> Assessment:
        return self.assess(self._below(pid))

    @cached_property
    def _reapers(self) -> set[int]:
        return owners.reapers(self.view)

    def _below(self, pid: int) -> Family:
        is_system = pid == 1 or self.view.table[pid].is_kernel_thread or self.view.table[pid].is_zombie
        owner = "present" if is_system else owners.owner_of(self.view, pid, self._reapers)
        return families.family_below(self.view, pid, owner)

    def _trouble_of(self, family: Family) -> Trouble | None:
        own = self._troubles.get(family.top) or self._troubles.get(families.real_program(self.view, family))
        return misbehaviour.flood_by(self.view, family) or own

    def assess(self, family: Family, trouble: Trouble | None = None) -> Assessment:
        trouble = trouble or self._trouble_of(family)
        claim = self.claims.on(family)
        if self._callers and family in self._callers:
            claim = replace(self._callers[family], runs=claim.runs)
        origin = origin_of(self._markers, family.members, claim)
        found = Assessment(self.view, family, origin, trouble, self._piles.get(family.top, 0))
        if debug.is_listened_to():
            for line in wording.rules_that_fired(found):
                debug.log(f"{self.view.describe(family.top)}: {line}")
        return found


def member_of(view: View, pid: int) -> Member:
    process, identity, program = view.table[pid], view.identity(pid), view.program(pid)
    pss_kb = 0 if process.is_zombie else view.details(pid).pss_kb
    return Member(
        pid=pid,
        start_id=view.start_id(pid),
        ppid=process.ppid,
        uid=identity.uid,
        exe=identity.exe,
        comm=process.comm,
        cmd_short=program.label,
        names=program.names,
        cwd=identity.cwd_here,
        memory_mb=None if pss_kb is None else round(pss_kb / 1024, 2),
        may_exec=process.forked_without_exec,
    )


def candidate_of(found: Assessment) -> Candidate:
    view, family = found.view, found.family
    top, identity = view.table[family.top], view.identity(family.top)
    signature = found.signature
    claim = found.origin.claim  # what the user declared holds for any kind of program
    prior = posterior.prior_of(view.policy.likelihoods, signature.prior if signature and not claim.due else None)
    belief, derivation = posterior.derive(
        prior, posterior.terms_of(view.policy.likelihoods, found.factors), found.allowed
    )
    action, supervision = derivation.decision.action, found.supervision
    members = tuple(member_of(view, pid) for pid in family.members)
    reason, rationale = wording.explain(found, action)
    ancestors = islice(view.ancestors(top.pid), MOST_ANCESTORS) if action == "review" else ()
    ports, ports_are_private = containers.ports_to_show(view, top.pid, found.ties.ports_by_member)
    return Candidate(
        pid=top.pid,
        start_id=members[0].start_id,
        uid=identity.uid,
        ppid=top.ppid,
        cmd_short=view.short_command(found.real_pid),
        cmd_full=view.wrapped_command(top.pid) or " ".join(identity.argv or ()) or f"[{top.comm}]",
        classification=posterior.most_likely(belief),
        posterior=belief,
        confidence=consequences.level_of(max(astuple(belief))),
        evidence=Evidence(
            age_minutes=round(view.age_s(top.pid) / 60, 3),
            idle_minutes=None if found.seen.idle_s is None else int(found.seen.idle_s / 60 * 1000) / 1000,
            cwd=identity.cwd,
            ports=ports,
            cwd_deleted=identity.cwd_is_deleted,
            state=top.state,
            owner=family.owner,
            grounds=tuple(Fact(ground.name, ground.detail) for ground in found.grounds),
            vetoes=tuple(found.vetoes),
            observations=wording.observations(found),
            factors=found.factors,
            ports_are_private=ports_are_private,
        ),
        blast_radius=consequences.blast_radius(found, members),
        reversibility=consequences.reversibility(found),
        supervisor=Supervisor(True, supervision.type, "stop", supervision.command)
        if supervision
        else Supervisor(False, None, "kill", None),
        uncertainty=consequences.uncertainty(found, derivation, max(astuple(belief))),
        signature=signature.name if signature else None,
        protected=found.protection.reason if found.protection else None,
        recommended_action=action,
        recommendation=action,
        suggested_action=_suggestion(found, action),
        action_rationale=rationale,
        reason=reason,
        started_by=found.origin.started_by,
        container=containers.container_of(view, top.pid),
        run_id=next((run.id for run in (claim.due, *claim.runs) if run in claim.runs and run), None),
        is_mine=claim.is_mine,
        members=members,
        ancestor_names=tuple(name for pid in ancestors if pid != 1 for name in view.program(pid).names),
        derivation=derivation,
    )


def _suggestion(found: Assessment, action: Recommendation) -> Action | None:
    if action != "review":
        return None
    if found.is_zombie:
        return "reap"
    suggestion = found.trouble.suggested_action if found.trouble and not found.is_proved_leak else "kill"
    return "stop" if suggestion == "kill" and found.supervision else suggestion
