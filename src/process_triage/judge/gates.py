"""The six gates. Every action from every front end passes them in this order, judged on a fresh look."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from process_triage.judge.assessment import Assessment
from process_triage.judge.candidates import Judgement, candidate_of, member_of
from process_triage.judge.containers import guests_of
from process_triage.judge.families import Family
from process_triage.judge.protection import protection_of
from process_triage.judge.supervisors import stop_in_place_of_kill
from process_triage.judge.view import View
from process_triage.model.candidate import Candidate, Member
from process_triage.model.errors import ErrorCode, Problem, problem
from process_triage.model.outcomes import Consent, Order
from process_triage.model.replies import Gate
from process_triage.model.settings import Action, Classification
from process_triage.model.units import count_of, format_duration, format_size
from process_triage.options import DEFAULT_MAX_KILLS, RISKS, Budget

CLASS_THAT_FITS: dict[Action, Classification] = {"reap": "zombie", "throttle": "useful_bad", "pause": "useful_bad"}
ENDING_ACTIONS = ("kill", "stop")
ROUNDING_SLACK = 1e-9
MOST_GUESTS_NAMED = 3


class Refusal(NamedTuple):
    gate: Gate
    problem: Problem


class GateDecision(NamedTuple):
    members: tuple[Member, ...] = ()  # none, with no refusal, means that the target is gone
    refusal: Refusal | None = None
    warnings: tuple[str, ...] = ()
    charge: float = 0.0
    judged: Candidate | None = None  # the target as the gates saw it


COVERED = GateDecision(warnings=("It is part of an earlier target's family.",))


def identity_refusal(view: View, members: Sequence[Member]) -> Refusal | None:
    for planned in members:
        if planned.pid in view.table and (what := _difference(view, planned)):
            return Refusal(
                "identity_valid",
                problem(
                    ErrorCode.IDENTITY_MISMATCH,
                    f"PID {planned.pid} has a different {what} than in the plan, so nothing was signalled.",
                    "Make a new plan.",
                    expected_start_id=planned.start_id,
                    actual_start_id=view.start_id(planned.pid),
                ),
            )
    return None


def _difference(view: View, planned: Member) -> str | None:
    process, identity = view.table[planned.pid], view.identity(planned.pid)
    if view.start_id(planned.pid) != planned.start_id:
        return "start id"
    if None not in (planned.uid, identity.uid) and planned.uid != identity.uid:
        return "uid"
    if process.is_zombie or planned.may_exec:
        return None
    # For a process that the plan did not examine, its name is all that stands for the executable.
    is_same = planned.exe == identity.exe if planned.exe and identity.exe else planned.comm == process.comm
    return None if is_same else "executable"


def survivors(view: View, members: Sequence[Member]) -> list[int]:
    """Those that are still the same process, zombies included."""
    return [
        member.pid for member in members if member.pid in view.table and view.start_id(member.pid) == member.start_id
    ]


def with_descendants(view: View, pids: Sequence[int]) -> list[int]:
    found: dict[int, None] = {}
    for pid in pids:
        if pid not in found:
            found.update(dict.fromkeys(view.tree(pid)))
    return list(found)


class Gatekeeper:
    """Takes orders in rank order, and keeps the run's totals."""

    def __init__(self, view: View, consent: Consent, budget: Budget, balance: float) -> None:
        self._view, self._consent, self._limits, self._budget = view, consent, consent.limits, budget
        self._balance, self._kills, self._total_mb = balance, 0, 0.0
        self._taken: set[str] = set()

    @cached_property
    def _judgement(self) -> Judgement:
        return Judgement(self._view)

    def count(self, order: Order, members: Sequence[Member], charge: float = 0.0) -> None:
        """Adds an action that goes ahead, or went ahead before an interruption, to the totals."""
        self._balance -= charge
        self._kills += order.action in ENDING_ACTIONS
        self._total_mb += self._size_mb(members)
        self._taken.update(member.start_id for member in members)

    def check(self, order: Order, *, is_paid: bool = False) -> GateDecision:
        """The gates after `identity_valid`, which all orders face together first."""
        view = self._view
        alive = survivors(view, order.candidate.members)
        if order.action != "reap" and order.candidate.evidence.state != "Z":
            alive = [pid for pid in alive if not view.table[pid].is_zombie]
        if not alive or not (order.whole_family or order.candidate.pid in alive):
            return GateDecision(warnings=("It is already gone.",))
        if all(view.start_id(pid) in self._taken for pid in alive):
            return COVERED
        found = self._assess(order, alive)
        now = candidate_of(found)
        # No process belongs to two actions: many programs take a second TERM as an order to skip their cleaning.
        members = tuple(member for member in now.members if member.start_id not in self._taken)
        if not members:
            return COVERED
        if order.action == "resume":
            return GateDecision(members)
        guests = guests_of(view, now.pid) if order.action in ENDING_ACTIONS else []
        warnings = self._supervisor_warnings(order, now)
        warnings += tuple(f"{view.describe(pid)} ends with its container." for pid in guests[:MOST_GUESTS_NAMED])
        charge = 0.0 if is_paid else self._charge(order, now)
        refusal = (
            self.protection_refusal(order, (*found.family.members, *guests))
            or self._posterior_refusal(order, alive, now)
            or self._blast_radius_refusal(order, now, (*members, *(member_of(view, pid) for pid in guests)))
            or self._budget_refusal(charge)
        )
        return GateDecision((), refusal, warnings) if refusal else GateDecision(members, None, warnings, charge, now)

    def check_survivors(self, order: Order, journalled: Sequence[Member]) -> GateDecision:
        """A half-ended family is finished without being judged again, unless it has been protected since."""
        pids = with_descendants(self._view, survivors(self._view, journalled))
        refusal = None if order.action == "resume" else self.protection_refusal(order, pids)
        known = {member.start_id for member in journalled}
        born_since = (member_of(self._view, pid) for pid in pids if self._view.start_id(pid) not in known)
        return GateDecision((), refusal) if refusal else GateDecision((*journalled, *born_since))

    def _assess(self, order: Order, alive: list[int]) -> Assessment:
        if not order.whole_family:
            return self._judgement.assess_below(order.candidate.pid)
        listed = self._judgement.listed_by_member.get(alive[0])
        if listed and listed.family.top in alive and set(alive) <= set(listed.family.members):
            has_new_copies = listed.is_pile and not set(listed.family.roots) <= set(alive)
            if not has_new_copies:
                return listed
        # It has split, is no longer listed, or now has copies that nobody was shown.
        members = with_descendants(self._view, alive)
        inside = set(members)
        roots = tuple(pid for pid in members if self._view.table[pid].ppid not in inside)
        owner = self._judgement.assess_below(members[0]).family.owner
        return self._judgement.assess(Family(roots or (members[0],), tuple(members), owner))

    def protection_refusal(self, order: Order, pids: Sequence[int]) -> Refusal | None:
        protection = protection_of(self._view, pids, include_root=order.named or self._consent.include_root)
        if protection is None:
            return None
        message = f"PID {order.candidate.pid} is protected: {protection.reason}."
        return Refusal("not_protected", problem(ErrorCode.PROTECTED_PROCESS, message, protection.remedy))

    def _supervisor_warnings(self, order: Order, now: Candidate) -> tuple[str, ...]:
        supervisor, grace_s = now.supervisor, self._limits.grace_s
        if order.action == "kill" and now.container and (stop := stop_in_place_of_kill(self._view, now.pid, grace_s)):
            return (f"This stops the container {now.container.label}, with: {stop.command}",)
        if not supervisor.detected or order.action != "kill":
            return ()
        return (f"{supervisor.type} may start it again. Better: {supervisor.supervisor_command or '--action stop'}",)

    def _posterior_refusal(self, order: Order, alive: list[int], now: Candidate) -> Refusal | None:
        limits, cause = self._limits, None
        threshold = limits.named_min_posterior if order.named else limits.min_posterior
        fitting = CLASS_THAT_FITS.get(order.action, "abandoned") if order.named else "abandoned"
        probability: float = getattr(now.posterior, fitting)
        if not order.named and (change := self._why_no_longer_a_kill(alive, now)):
            cause = f"is no longer a recommended kill. {change}"
        elif threshold is not None and probability < threshold:
            cause = f"has P({fitting}) = {probability:.4f}, under the threshold of {threshold}."
        elif limits.require_known_signature and now.signature is None:
            cause = "is not a program that pt knows, and --require-known-signature is set."
        if cause is None:
            return None
        remedy = f"Look at it with: pt why {now.pid}"
        message = f"PID {order.candidate.pid} {cause}"
        return Refusal("posterior_threshold", problem(ErrorCode.GATE_FAILED, message, remedy, posterior=probability))

    def _why_no_longer_a_kill(self, alive: list[int], now: Candidate) -> str | None:
        if now.recommended_action != "kill":
            return now.action_rationale
        planned, inside = set(alive), {member.pid for member in now.members}
        if any(member.ppid not in inside and member.pid not in planned for member in now.members):
            return "It now shares a pipe with a process that is not in the plan."
        return None

    def _size_mb(self, members: Sequence[Member]) -> float:
        """Where the proportional size cannot be read, the resident size is an upper bound."""
        table = self._view.table
        unread = (table[member.pid].rss_bytes for member in members if member.memory_mb is None and member.pid in table)
        return sum(member.memory_mb or 0 for member in members) + sum(unread) / 2**20

    def _blast_radius_refusal(self, order: Order, now: Candidate, members: Sequence[Member]) -> Refusal | None:
        limits, size_mb, risk = self._limits, self._size_mb(members), now.blast_radius.risk_level
        max_kills = limits.max_kills
        if max_kills is None and not self._consent.is_personal:
            max_kills = DEFAULT_MAX_KILLS
        if limits.max_blast_radius_mb is not None and size_mb > limits.max_blast_radius_mb:
            flag, cause = (
                "--max-blast-radius",
                f"holds {format_size(size_mb)}, over {format_size(limits.max_blast_radius_mb)}",
            )
        elif (
            limits.max_total_blast_radius_mb is not None and self._total_mb + size_mb > limits.max_total_blast_radius_mb
        ):
            flag, cause = (
                "--max-total-blast-radius",
                f"would take the run over {format_size(limits.max_total_blast_radius_mb)}",
            )
        elif order.action in ENDING_ACTIONS and max_kills is not None and self._kills >= max_kills:
            flag, cause = "--max-kills", f"would take the run over its limit of {count_of(max_kills, 'kill')}"
        elif RISKS.index(risk) > RISKS.index(limits.max_risk):
            flag, cause = "--max-risk", f"has risk {risk}, above {limits.max_risk} ({now.blast_radius.summary})"
        else:
            return None
        message = f"PID {order.candidate.pid} {cause}."
        return Refusal(
            "blast_radius_limit", problem(ErrorCode.GATE_FAILED, message, f"Raise {flag} if you mean it.", limit=flag)
        )

    def _charge(self, order: Order, now: Candidate) -> float:
        if order.action != "kill" or self._consent.is_personal:
            return 0.0
        return max(0.0 if order.named else 1 - now.posterior.abandoned, self._budget.min_charge)

    def _budget_refusal(self, charge: float) -> Refusal | None:
        if charge <= max(self._balance, 0.0) + ROUNDING_SLACK:
            return None
        budget, wait_s = self._budget, None
        if budget.refill_per_day and charge <= budget.capacity:
            wait_s = round((charge - self._balance) / budget.refill_per_day * 86400) + 1
        when = (
            f"There will be enough in {format_duration(wait_s)}"
            if wait_s
            else "There never will be enough with this [budget] config"
        )
        return Refusal(
            "fdr_budget",
            problem(
                ErrorCode.BUDGET_EXHAUSTED,
                f"This kill costs {charge:.4f} of the risk budget, and {max(self._balance, 0):.4f} is left. {when}.",
                "Wait, raise [budget] in the config, or confirm the kills at a terminal with pt clean.",
                balance=self._balance,
                charge=charge,
                retry_after_s=wait_s,
            ),
        )
