"""One family's grounds against its vetoes: whether it is listed, and what the hard rules allow."""

from functools import cached_property

from process_triage.judge import factors, families, grounds
from process_triage.judge.families import Family
from process_triage.judge.launchers import Origin
from process_triage.judge.profile import Profile
from process_triage.judge.programs import DISPOSABLE_ROLES, PERSONAL_ROLES
from process_triage.judge.protection import protection_of
from process_triage.judge.signs import VETO_OF
from process_triage.judge.stuck.misbehaviour import Trouble
from process_triage.judge.supervisors import supervision_of
from process_triage.judge.view import View
from process_triage.model.candidate import Fact
from process_triage.model.settings import Signature
from process_triage.options import Recommendation

MOST_EXAMPLES = 3


class Assessment:
    def __init__(
        self, view: View, family: Family, origin: Origin, trouble: Trouble | None = None, pile_size: int = 0
    ) -> None:
        self.view, self.family, self.trouble, self.pile_size = view, family, trouble, pile_size
        self.is_zombie = view.table[family.top].is_zombie
        self.is_orphan = family.owner != "present"
        self.real_pid = families.real_program(view, family)
        self.dead_output = families.dead_output(view, family)
        self.supervision = supervision_of(view, family.top)
        self.protection = protection_of(view, family.members, include_root=view.policy.include_root)
        self.seen = Profile(view, family, origin)
        self.origin, self.ties = self.seen.origin, self.seen.ties
        may_be_a_leak = (self.is_orphan or origin.claim.due) and not (self.is_zombie or self.is_pile)
        found = grounds.find_grounds(self.seen) if may_be_a_leak else []
        # One ground must outweigh every sign by itself. The one that comes nearest leads.
        self.grounds = sorted(found, key=lambda ground: len(ground.leaves(self.seen.signs)))
        self.objections = self.grounds[0].leaves(self.seen.signs) if found else self.seen.signs

    @property
    def is_pile(self) -> bool:
        """Under a living parent. Each of a pile of daemons is a family of its own."""
        return self.trouble is not None and self.trouble.name == "pile"

    @property
    def signature(self) -> Signature | None:
        program = self.view.program(self.real_pid)
        return None if program.role in ("shell", "wrapper") else program.signature

    @cached_property
    def vetoes(self) -> list[Fact]:
        details: dict[str, dict[str, None]] = {}
        for sign in self.objections:
            details.setdefault(VETO_OF[sign.kind], {})[sign.detail] = None
        return [Fact(name, detail) for name, each in details.items() for detail in list(each)[:MOST_EXAMPLES]]

    @property
    def is_proved_leak(self) -> bool:
        is_given_up = self.family.owner == "gone" or self.origin.claim.due is not None
        return is_given_up and bool(self.grounds) and not self.objections

    @cached_property
    def is_served(self) -> bool:
        """Someone outside is its client: on a listener, or on both its stdin and its stdout."""
        stdio = [self.view.stdio(self.family.top, fd) for fd in (0, 1)]
        lines = [end for end in stdio if end and end.kind in ("pipe", "unix") and end.far_end == "live"]
        return bool(self.ties.clients) or (len(lines) == 2 and all(self.ties.far_side(end)[0] for end in lines))

    @property
    def may_be_leftover(self) -> bool:
        """Its launcher is not seen to run, and it is nothing that a launcher opens for a person or asks to keep."""
        is_for_a_person = self.view.program(self.real_pid).role in PERSONAL_ROLES
        is_fixed = self.protection is not None and self.protection.kind in ("system", "observer", "program")
        return self.origin.started_by is not None and not (
            self.origin.is_running or self.origin.is_kept or is_for_a_person or is_fixed
        )

    @cached_property
    def is_leftover(self) -> bool:
        origin = self.origin
        has_ended = origin.has_ended or any(run.state == "ended" for run in origin.claim.runs)
        return self.may_be_leftover and (has_ended or origin.was_handed_on or origin.declared_over is not None)

    @cached_property
    def is_listed(self) -> bool:
        """A list full of noise is ignored: healthy, deliberate and productive families stay off it."""
        seen, role = self.seen, self.view.program(self.real_pid).role
        if self.is_zombie or self.trouble or self.is_proved_leak or self.origin.claim.is_mine:
            return True
        if not self.is_orphan:
            return False
        if self.family.top in self.view.lost_clients:
            return True
        if seen.is_unreachable and not self.is_served:
            return True
        if self.origin.is_running:
            return any("launcher" in ground.outweighs for ground in self.grounds)
        if self.may_be_leftover or self.grounds:
            return True
        if self.pile_size:
            is_a_job = role is None and not self.ties.listeners and seen.makes_progress
            return not (self.is_served or seen.shows("cpu") or is_a_job)
        if role == "shim":
            return len(self.family.members) == 1 and not seen.shows("line")
        if families.is_deliberate_daemon(self.view, self.family) or self.origin.is_kept:
            return False
        if role in DISPOSABLE_ROLES and self.ties.listeners:
            return True
        if (self.dead_output and not seen.makeup.has_redirected_all) or self.view.identity(
            self.family.top
        ).cwd_is_deleted:
            return not seen.makes_progress or seen.output_is_dead
        if self.is_served or role in ("kernel", "stdio_server", "pool"):
            return not seen.makes_progress
        if self.view.hides("pipes"):  # so only its kind can show that it has lost what it worked for
            return (seen.makeup.serves_one_client or seen.makeup.is_only_filters) and not seen.makes_progress
        # Nothing of its has died, so it is listed only if nothing at all speaks for it.
        if seen.makeup.is_only_filters:
            return all(sign.kind == "watch" for sign in seen.signs)
        return not seen.signs and not seen.woke_lately

    @cached_property
    def allowed(self) -> tuple[Recommendation, ...]:
        is_protected = self.protection is not None and not self.protection.is_only_roots
        if not self.is_listed or is_protected:
            return ("spare",)
        if self.is_proved_leak:
            return ("review",) if self.protection or self.supervision else ("kill", "review")
        is_given_up = self.is_leftover or self.origin.claim.is_mine or self.family.top in self.view.lost_clients
        if self.trouble or self.is_zombie or self.pile_size or is_given_up:
            return ("review",)
        return ("spare",) if self.is_served or self.seen.makes_progress else ("review",)

    @cached_property
    def factors(self) -> dict[str, str]:
        return factors.factors_of(self.seen, misbehaves=self.trouble is not None, is_in_a_pile=bool(self.pile_size))
