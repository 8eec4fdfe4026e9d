"""Properties of judgement, on the recorded snapshots of the zoo."""

import functools
import math

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict, astuple, replace

from process_triage.judge import posterior
from process_triage.judge.candidates import Judgement
from process_triage.judge.factors import FACTOR_VALUES
from process_triage.judge.plans import plan_from
from process_triage.judge.view import View
from process_triage.model.replies import make_stamp
from process_triage.model.snapshot import Descriptor, Snapshot, Wait
from process_triage.options import Selection
from process_triage.store import database, model_data
from scripts import fit_model
from tests.zoo import recordings, scoring
from tests.zoo.registry import Label
from tests.zoo.scenes import SCENES

RECORDINGS = recordings.load()
EACH_RECORDING = pytest.mark.parametrize("recording", RECORDINGS, ids=map(str, range(len(RECORDINGS))))
STAMP = make_stamp("plan", None, 0, "zoo")
NEW_INODE, CLIENT_INODE = 2**40, 2**40 + 1


def plan(recording, snapshot=None):
    policy = recordings.policy_of(recording.members)
    return plan_from(snapshot or recording.snapshot, policy, Selection(min_age_s=0), STAMP)


def kills(recording, snapshot=None):
    return [row for row in plan(recording, snapshot).candidates if row.recommended_action == "kill"]


@functools.cache
def recorded_kills(number):
    return kills(RECORDINGS[number])


def scenes_killed_in(recording, rows):
    doomed = {member.pid for row in rows if row.recommended_action == "kill" for member in row.members}
    return {name for name, members in recording.members.items() if doomed.intersection(members)}


def scenes_killed(recording, snapshot=None):
    return scenes_killed_in(recording, plan(recording, snapshot).candidates)


def hide_entry(table, snapshot, pids):
    return replace(snapshot, **{table: {pid: one for pid, one in getattr(snapshot, table).items() if pid not in pids}})


def hide_fields(table, blanks, snapshot, pids):
    entries = {pid: replace(one, **blanks) if pid in pids else one for pid, one in getattr(snapshot, table).items()}
    return replace(snapshot, **{table: entries})


def hide_in_descriptors(blur, snapshot, pids):
    held = {pid: one and tuple(map(blur, one)) if pid in pids else one for pid, one in snapshot.descriptors.items()}
    return replace(snapshot, descriptors=held)


def hide_in_details(field, blanks, snapshot, pids):
    def blurred(details):
        parts = getattr(details, field)
        return replace(details, **{field: parts and tuple(replace(part, **blanks) for part in parts)})

    return replace(snapshot, details={p: blurred(one) if p in pids else one for p, one in snapshot.details.items()})


def unknown_if(*kinds):
    return lambda held: Descriptor(held.fd, "unknown", held.inode) if held.kind in kinds else held


# Each is what the scan records when that read is denied or the kernel lacks it.
HIDERS = {
    **{table: functools.partial(hide_entry, table) for table in ("identities", "descriptors", "details")},
    **{
        field: functools.partial(hide_fields, "identities", {field: None})
        for field in ("uid", "argv", "exe", "cgroup", "environment")
    },
    "cwd": functools.partial(hide_fields, "identities", {"cwd": None, "cwd_is_deleted": False}),
    **{
        field: functools.partial(hide_fields, "details", {field: None})
        for field in (
            "pss_kb",
            "since_last_run_s",
            "waits",
            "shared_mappings",
            "silent_cpu_share",
            "handled_signals",
            "has_timer",
        )
    },
    "counters": functools.partial(hide_fields, "details", {"counters": ()}),
    "io": functools.partial(
        hide_in_details, "counters", dict.fromkeys(("read_bytes", "written_bytes", "read_calls", "write_calls"))
    ),
    "syscall": functools.partial(hide_in_details, "waits", {"fd": None, "has_timeout": None, "is_shared": None}),
    "wchan": functools.partial(hide_in_details, "waits", asdict(Wait("", kind="unknown"))),
    "launcher files": lambda snapshot, _: replace(snapshot, launcher_files={}),
    "pipe ends": functools.partial(
        hide_in_descriptors, lambda held: replace(held, far_end=None) if held.kind == "pipe" else held
    ),
    "unix sockets": functools.partial(hide_in_descriptors, unknown_if("unix")),
    "network tables": functools.partial(hide_in_descriptors, unknown_if("tcp", "udp")),
    "files": functools.partial(hide_in_descriptors, unknown_if("file", "terminal")),
    "holders": lambda snapshot, _: replace(snapshot, holders={}),
    "locks": lambda snapshot, _: replace(snapshot, lock_waits={}),
}


def check_only_leaks_are_killed(recording, snapshot):
    rows = plan(recording, snapshot).candidates
    assert [name for name in scenes_killed_in(recording, rows) if not SCENES[name].is_leak] == []
    assert all(math.isclose(sum(astuple(row.posterior)), 1, rel_tol=1e-6) for row in rows)


def test_every_scene_is_recorded():
    recorded = [name for recording in RECORDINGS for name in recording.members]
    assert sorted(recorded) == sorted(SCENES), "run: make record-zoo"


def test_the_shipped_likelihoods_are_the_fitted_ones():
    assert model_data.likelihoods() == fit_model.fit(fit_model.counted()), "run: make fit"


@EACH_RECORDING
def test_clear_leaks_are_sure_kills_and_nothing_wanted_is_killed(recording):
    rows = kills(recording)
    assert {name for name in recording.members if SCENES[name].label is Label.CLEAR} <= scenes_killed_in(
        recording, rows
    )
    assert all(row.posterior.abandoned >= scoring.SURE for row in rows)
    check_only_leaks_are_killed(recording, None)


@given(
    st.fixed_dictionaries({}, optional={name: st.sampled_from(values) for name, values in FACTOR_VALUES.items()}),
    st.none() | st.floats(0.001, 0.999),
)
def test_any_evidence_gives_a_posterior_that_sums_to_one(factors, signature_prior):
    likelihoods = model_data.likelihoods()
    terms = posterior.terms_of(likelihoods, factors)
    belief = astuple(posterior.combine(posterior.prior_of(likelihoods, signature_prior), terms))
    assert len(terms) <= len(factors)
    assert sum(belief) == pytest.approx(1)
    assert all(0 < probability < 1 for probability in belief)


@pytest.mark.parametrize("evidence", HIDERS)
def test_hiding_one_kind_of_evidence_kills_nothing_wanted(evidence):
    for recording in RECORDINGS:
        everyone = {process.pid for process in recording.snapshot.processes}
        check_only_leaks_are_killed(recording, HIDERS[evidence](recording.snapshot, everyone))


@settings(max_examples=300)
@given(st.integers(0, len(RECORDINGS) - 1), st.lists(st.sampled_from(list(HIDERS)), max_size=4), st.randoms())
def test_hiding_any_evidence_of_any_processes_kills_nothing_wanted(number, hidden, random):
    recording = RECORDINGS[number]
    snapshot = recording.snapshot
    for evidence in hidden:
        snapshot = HIDERS[evidence](snapshot, set(random.sample(list(snapshot.details), len(snapshot.details) // 2)))
    check_only_leaks_are_killed(recording, snapshot)


def test_a_pool_whose_timers_cannot_be_read_may_yet_wake():
    def count_starved(recording, snapshot):
        listed = Judgement(View(snapshot, recordings.policy_of(recording.members))).listed
        return sum(found.seen.is_starved_pool for found in listed)

    assert any(count_starved(each, each.snapshot) for each in RECORDINGS)
    assert not any(
        count_starved(each, HIDERS["has_timer"](each.snapshot, each.snapshot.details)) for each in RECORDINGS
    )


CLIENTS = [
    Descriptor(900, "pipe", NEW_INODE, writable=True, far_end="live"),
    Descriptor(900, "pipe", NEW_INODE, readable=True, far_end="live"),
    Descriptor(900, "terminal", NEW_INODE, "/dev/pts/9", True, True, "live"),
    *(Descriptor(900, kind, NEW_INODE, "", True, True, "live", CLIENT_INODE) for kind in ("unix", "tcp", "udp")),
    *(
        Descriptor(900, kind, NEW_INODE, listening=True, client_inodes=(client,))
        for kind in ("unix", "tcp", "udp")
        for client in (0, CLIENT_INODE)
    ),
]


@settings(max_examples=150)
@given(st.integers(0, len(RECORDINGS) - 1), st.sampled_from(CLIENTS), st.randoms())
def test_a_live_client_of_any_member_removes_the_kill(number, client, random):
    recording = RECORDINGS[number]
    descriptors = dict(recording.snapshot.descriptors)
    zombies = {process.pid for process in recording.snapshot.processes if process.is_zombie}
    for row in recorded_kills(number):
        member = random.choice([member.pid for member in row.members if member.pid not in zombies])
        descriptors[member] = (*descriptors[member], replace(client, inode=NEW_INODE + 2 * member))
    left = kills(recording, replace(recording.snapshot, descriptors=descriptors))
    # What was to end with its run may hold that run's terminal, or talk to a server. Only its own clients count.
    assert all(row.evidence.grounds[0].name == "run_ended" and not client.listening for row in left)


def test_a_gpu_is_explained_only_for_a_known_program():
    gpu = Descriptor(900, "gpu", NEW_INODE, "/dev/nvidia0", True, True)
    killed = set()
    for recording in RECORDINGS:
        held = {pid: one and (*one, gpu) for pid, one in recording.snapshot.descriptors.items()}
        killed |= scenes_killed(recording, replace(recording.snapshot, descriptors=held))
    assert "headless_browser_after_its_driver" in killed
    assert "waiting_for_a_signal_that_means_nothing" not in killed


@EACH_RECORDING
def test_a_parent_outside_the_namespace_is_an_unknown_owner(recording):
    tops = {member.pid for row in kills(recording) for member in row.members}
    table = [replace(p, ppid=0) if p.pid in tops and p.ppid not in tops else p for p in recording.snapshot.processes]
    assert kills(recording, replace(recording.snapshot, processes=table)) == []


@EACH_RECORDING
def test_idle_time_is_at_most_the_age(recording):
    for row in plan(recording).candidates:
        assert (row.evidence.idle_minutes or 0) <= row.evidence.age_minutes + 0.001


@EACH_RECORDING
def test_a_stored_snapshot_replays_to_the_same_plan(recording):
    stored = database.unpack(database.pack(recording.snapshot), Snapshot)
    assert msgspec.json.encode(plan(recording, stored)) == msgspec.json.encode(plan(recording))
