from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from process_triage.judge.plans import pursue
from process_triage.options import Goal
from tests.support.replies import make_candidate


def make_kill(pid, memory_mb, risk, ports=()):
    kill = make_candidate(pid, ports=ports)
    return replace(kill, blast_radius=replace(kill.blast_radius, memory_mb=memory_mb, risk_level=risk))


@given(st.lists(st.tuples(st.integers(0, 500), st.sampled_from(["none", "low", "medium"]))), st.integers(1, 2000))
def test_a_goal_that_can_be_met_takes_no_kill_that_it_could_do_without(families, wanted_mb):
    kills = [make_kill(pid, *family) for pid, family in enumerate(families)]
    chosen, progress, error = pursue(Goal(wanted_mb), kills, ())
    assert progress.achievable == (error is None) == (sum(size for size, _ in families) >= wanted_mb)
    sizes = [kill.blast_radius.memory_mb for kill in chosen]
    assert not progress.achievable or sum(sizes) >= wanted_mb > sum(sizes) - min(sizes)


def test_a_ports_holder_stays_chosen_however_small():
    holder, small, large = make_kill(1, 1, "low", (3000,)), make_kill(2, 5, "low"), make_kill(3, 900, "medium")
    assert pursue(Goal(500, (3000,)), [holder, small, large], (3000,))[0] == [holder, large]
