"""Everything that is weighed about one family, and what the hard rules then allow."""

from functools import cached_property

from process_triage.judge import activity, families, grounds, vetoes
from process_triage.judge.families import Family
from process_triage.judge.misbehaviour import Trouble
from process_triage.judge.protection import protection_of
from process_triage.judge.supervisors import supervision_of
from process_triage.judge.ties import Ties
from process_triage.judge.view import View
from process_triage.model.candidate import Fact
from process_triage.model.settings import Recommendation, Signature

FACTOR_VALUES = {
    "state": ("alive", "zombie"),
    "owner": ("gone", "present"),
    "case": ("ground_without_veto", "ground_with_veto", "leftover", "deliberate", "dead_output", "nothing_dead"),
    "activity": ("idle", "working", "misbehaving"),
    "company": ("alone", "peer", "client"),
}


class Assessment:
    def __init__(self, view: View, family: Family, trouble: Trouble | None = None, pile_size: int = 0) -> None:
        self.view, self.family, self.trouble, self.pile_size = view, family, trouble, pile_size
        self.is_zombie = view.table[family.top].is_zombie
        self.is_orphan = family.owner != "present"
        self.real_pid = families.real_program(view, family)
        self.dead_output = families.dead_output(view, family)
        self.supervision = supervision_of(view, family.top)
        self.protection = protection_of(view, family.members, include_root=view.policy.include_root)
        self.grounds: list[Fact] = []
        servant = grounds.servant_of(view, family) if self.is_orphan else None
        self.ties = Ties(view, family, servant)
        self.idle_s = activity.idle_s(view, family, has_peers=bool(self.ties.clients or self.ties.connections))
        if self.is_orphan:
            self.grounds = grounds.find_grounds(view, family, self.ties, self.idle_s)
        is_servant = any(ground.name == "servant" for ground in self.grounds)
        if is_servant and not servant:
            self.ties = Ties(view, family, None, is_pool=True)
        elif servant and not is_servant:
            # A name alone earns none of a servant's exemptions.
            servant, self.ties = None, Ties(view, family, None)
        self.vetoes = [] if self.is_zombie else vetoes.find_vetoes(view, family, self.ties, self.grounds, servant)

    @property
    def signature(self) -> Signature | None:
        program = self.view.program(self.real_pid)
        return None if program.role in ("shell", "wrapper") else program.signature

    def has_veto(self, *names: str) -> bool:
        return any(veto.name in names for veto in self.vetoes)

    @property
    def is_clear_leak(self) -> bool:
        return self.family.owner == "gone" and bool(self.grounds) and not self.vetoes

    @cached_property
    def makes_progress(self) -> bool:
        writes_unseen = self.has_veto("producing") and not self.ties.outputs
        return writes_unseen or activity.makes_file_progress(self.view, self.family, self.ties)

    @cached_property
    def is_served(self) -> bool:
        """Someone outside is its client: on a listener, or on both its stdin and its stdout."""
        stdio = [self.view.stdio(self.family.top, fd) for fd in (0, 1)]
        lines = [end for end in stdio if end and end.kind in ("pipe", "unix") and end.far_end == "live"]
        return bool(self.ties.clients) or (len(lines) == 2 and all(self.ties.far_side(end)[0] for end in lines))

    @cached_property
    def is_listed(self) -> bool:
        """A list full of noise is ignored: healthy, deliberate and productive families stay off it."""
        if self.is_zombie or self.trouble or self.is_clear_leak:
            return True
        if not self.is_orphan:
            return False
        if self.pile_size:
            return not self.is_served and not self.has_veto("computing")
        if self.view.program(self.real_pid).role == "shim" and len(self.family.members) > 1:
            return False
        if self.grounds:
            return True
        if families.is_deliberate_daemon(self.view, self.family) or self.makes_progress:
            return False
        if self.dead_output or self.view.identity(self.family.top).cwd_is_deleted:
            return True
        return not self.has_veto("computing") and (self.is_served or not self.ties.connections)

    @cached_property
    def allowed(self) -> tuple[Recommendation, ...]:
        is_protected = self.protection is not None and not self.protection.is_only_roots
        if not self.is_listed or is_protected:
            return ("spare",)
        if self.is_clear_leak:
            return ("review",) if self.protection or self.supervision else ("kill", "review")
        # Bytes that went to no known place may only have crossed a polling loop's own pipelines.
        has_output = self.ties.outputs or any(self.view.closeup(pid).named_files_written for pid in self.family.members)
        is_productive = self.makes_progress and (has_output or not self.grounds)
        is_cleared = not self.trouble and not self.is_zombie and (self.is_served or is_productive)
        return ("spare",) if is_cleared and not self.pile_size else ("review",)

    @cached_property
    def factors(self) -> dict[str, str]:
        """Facts that come together form one factor, so that they are not counted twice. Unknown ones are left out."""
        if self.is_zombie:
            return {"state": "zombie"}
        factors = {"state": "alive"}
        if self.family.owner:
            factors["owner"] = self.family.owner
        if self.view.can_see(self.family.top):
            factors["case"] = self._case()
        if self.trouble and not self.is_clear_leak:
            factors["activity"] = "misbehaving"
        elif self.makes_progress or self.has_veto("computing"):
            factors["activity"] = "working"
        elif self.ties.is_whole:
            factors["activity"] = "idle"
        if self.ties.clients or self.ties.connections or self.ties.lines:
            factors["company"] = "client" if self.is_served else "peer"
        elif self.ties.is_whole:
            factors["company"] = "alone"
        return factors

    def _case(self) -> str:
        if self.grounds:
            return "ground_with_veto" if self.vetoes else "ground_without_veto"
        if self.pile_size or self.view.program(self.real_pid).role in ("kernel", "shim"):
            return "leftover"
        if self.is_orphan and (self.has_veto("meant_to_stay") or families.is_deliberate_daemon(self.view, self.family)):
            return "deliberate"
        return "dead_output" if self.dead_output else "nothing_dead"
