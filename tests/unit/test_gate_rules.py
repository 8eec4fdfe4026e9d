"""Each gate, on a recorded leak of which one fact or one limit is changed."""

import pytest
from msgspec.structs import replace

from process_triage.judge import gates
from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.model.outcomes import Consent, Order
from process_triage.model.snapshot import Descriptor
from process_triage.options import DEFAULT_MAX_KILLS, Budget, Limits
from tests.zoo import recordings

CLIENT = Descriptor(900, "tcp", 2**40, "tcp port 80", listening=True, client_inodes=(0,))


class Target(recordings.RecordedScene):
    """It is planned as it was recorded. The gates see the changes made since."""

    def __init__(self, name):
        super().__init__(name)
        self.planned = candidate_of(recordings.assessment_of(Judgement(self.view()), self.members))
        self.pid, self.policy = self.planned.pid, replace(self.policy, include_root=True)

    def order(self, action="kill", named=False):
        return Order(self.planned, action, named, whole_family=True)

    def keeper(self, *, balance=0.2, include_root=False, at_terminal=False, budget=None, **limits):
        consent = Consent(Limits(**limits), include_root, at_terminal)
        return gates.Gatekeeper(self.view(), consent, budget or Budget(), balance)

    def decision(self, action="kill", named=False, **terms):
        return self.keeper(**terms).check(self.order(action, named))

    def refused_by(self, *order, **terms):
        decision = self.decision(*order, **terms)
        assert bool(decision.members) != bool(decision.refusal)
        return decision.refusal and decision.refusal.gate


@pytest.fixture
def leak():
    return Target("waiting_for_a_signal_that_means_nothing")


def test_an_unchanged_leak_passes_whole(leak):
    decision = leak.decision()
    assert gates.identity_refusal(leak.view(), leak.planned.members) is None
    assert (decision.refusal, decision.members) == (None, leak.planned.members)


@pytest.mark.parametrize(
    ("change", "what"),
    [
        (lambda leak: leak.change_process(leak.pid, start_stamp=leak.top.start_stamp + 1), "start id"),
        (lambda leak: leak.change(machine=replace(leak.snapshot.machine, boot_id="another")), "start id"),
        (lambda leak: leak.change_identity(leak.pid, uid=4321), "uid"),
        (lambda leak: leak.change_identity(leak.pid, exe="/usr/bin/postgres"), "executable"),
    ],
)
def test_another_identity_is_refused(leak, change, what):
    change(leak)
    gate, problem = gates.identity_refusal(leak.view(), leak.planned.members)
    assert (gate, problem.code, what in problem.message) == ("identity_valid", "IDENTITY_MISMATCH", True)
    assert problem.details["expected_start_id"] == leak.planned.start_id


def test_a_target_that_is_gone_is_skipped_and_not_refused(leak):
    leak.change(processes=[row for row in leak.snapshot.processes if row.pid != leak.pid])
    assert gates.identity_refusal(leak.view(), leak.planned.members) is None
    assert leak.decision()[:2] == ((), None)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("protection", ["pinned", "pattern", "observer", "kernel thread"])
def test_naming_lifts_no_protection(leak, protection, named):
    if protection == "pinned":
        leak.policy = replace(leak.policy, pinned=frozenset([leak.planned.start_id]))
    elif protection == "pattern":
        leak.policy = replace(leak.policy, protected_patterns=(leak.top.comm.upper(),))
    elif protection == "observer":
        leak.change(machine=replace(leak.snapshot.machine, observer_pid=leak.pid))
    else:
        leak.change_process(leak.pid, is_kernel_thread=True)
    assert leak.refused_by("kill", named) == "not_protected"
    assert leak.refused_by("resume", named) is None


def test_roots_process_needs_naming_or_the_flag(leak):
    leak.change_identity(leak.pid, uid=0)
    assert leak.refused_by() == "not_protected"
    assert leak.refused_by("kill", True) is leak.refused_by(include_root=True) is None


def test_a_supervisor_warns_and_does_not_refuse():
    service = Target("service_under_runit")
    rows = (candidate_of(Judgement(service.view()).assess_below(pid)) for pid in service.members)
    decision = service.keeper().check(Order(next(row for row in rows if row.supervisor.detected), "kill", True, False))
    assert (decision.refusal, "sv stop" in decision.warnings[0]) == (None, True)


def test_a_recommended_kill_is_judged_again_and_a_named_one_is_not(leak):
    leak.add_descriptors(leak.pid, replace(CLIENT, client_inodes=()))
    assert leak.refused_by() == "posterior_threshold"
    assert leak.refused_by("kill", True) is None


def test_thresholds(leak):
    sure = leak.planned.posterior.abandoned
    assert leak.refused_by(min_posterior=sure) is leak.refused_by("kill", True, min_posterior=1) is None
    assert leak.refused_by(min_posterior=1) == "posterior_threshold"
    assert leak.refused_by("kill", True, named_min_posterior=1) == "posterior_threshold"
    assert leak.refused_by(require_known_signature=True) == "posterior_threshold"


def test_a_named_threshold_is_for_the_class_that_fits_the_action(leak):
    assert Target("one_zombie").refused_by("reap", True, named_min_posterior=0.9) is None
    assert leak.refused_by("throttle", True, named_min_posterior=0.9) == "posterior_threshold"


@pytest.mark.parametrize("limit", ["max_blast_radius_mb", "max_total_blast_radius_mb"])
def test_memory_limits(leak, limit):
    size_mb = sum(member.memory_mb for member in leak.planned.members)
    assert leak.refused_by(**{limit: size_mb}) is None
    assert leak.refused_by(**{limit: size_mb - 0.01}) == "blast_radius_limit"


def test_memory_that_cannot_be_read_counts_at_its_resident_size(leak):
    leak.change_details(leak.pid, pss_kb=None)
    leak.change_process(leak.pid, rss_bytes=900 * 2**20)
    assert leak.refused_by("kill", True, max_blast_radius_mb=899) == "blast_radius_limit"
    assert leak.refused_by("kill", True, max_blast_radius_mb=901) is None


def test_an_outside_client_is_a_high_risk(leak):
    leak.add_descriptors(leak.pid, CLIENT)
    assert leak.refused_by("kill", True) == "blast_radius_limit"
    assert leak.refused_by("kill", True, max_risk="high") is None


@pytest.mark.parametrize(
    ("terms", "earlier", "is_refused"),
    [
        ({}, DEFAULT_MAX_KILLS - 1, False),
        ({}, DEFAULT_MAX_KILLS, True),
        ({"at_terminal": True}, DEFAULT_MAX_KILLS, False),
        ({"at_terminal": True, "max_kills": 2}, 2, True),
    ],
)
def test_the_kills_of_one_run_are_capped(leak, terms, earlier, is_refused):
    keeper = leak.keeper(**terms)
    for _ in range(earlier):
        keeper.count(leak.order(), ())
    assert bool(keeper.check(leak.order()).refusal) is is_refused


def test_no_process_is_in_two_actions(leak):
    keeper = leak.keeper()
    keeper.count(leak.order(), leak.planned.members)
    assert keeper.check(leak.order()) is gates.COVERED


def test_what_a_kill_costs(leak):
    cheap = Budget(min_charge=1e-9)
    assert leak.decision(budget=cheap).charge == pytest.approx(1 - leak.planned.posterior.abandoned)
    assert leak.decision("kill", True).charge == Budget().min_charge
    assert leak.decision(at_terminal=True).charge == leak.decision("pause", True).charge == 0


def test_an_empty_budget_says_when_it_can_pay(leak):
    gate, problem = leak.decision("kill", True, balance=0, budget=Budget(1, 1, 0.5)).refusal
    assert (gate, problem.details["retry_after_s"]) == ("fdr_budget", 12 * 3600 + 1)
    assert leak.keeper(balance=0).check(leak.order(), is_paid=True).refusal is None


def test_the_first_gate_to_refuse_is_reported(leak):
    terms = {"balance": 0}
    assert leak.refused_by(**terms) == "fdr_budget"
    assert leak.refused_by(**terms, max_kills=0) == "blast_radius_limit"
    assert leak.refused_by(**terms, max_kills=0, min_posterior=1) == "posterior_threshold"
    leak.change_identity(leak.pid, uid=0)
    assert leak.refused_by(**terms, max_kills=0, min_posterior=1) == "not_protected"
