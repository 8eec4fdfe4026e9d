"""Each rule of the diagnosis, on recorded scenes and on one of which a single fact is changed."""

from itertools import accumulate

import pytest
from msgspec.structs import replace

from process_triage.judge.stuck.diagnosis import Diagnostician
from process_triage.judge.stuck.drafts import finished
from process_triage.judge.stuck.misbehaviour import find_troubles
from process_triage.judge.stuck.waits import NOTHING_SAID, Accounts, endless_waits
from process_triage.model.limits import Limit
from process_triage.model.logs import LogReading
from process_triage.model.snapshot import Counters, Descriptor, Wait
from process_triage.model.sockets import Connection, Exchange, Sockets
from tests.zoo import recordings
from tests.zoo.recordings import RecordedScene

TERMINAL = Descriptor(0, "terminal", 2**40, "/dev/pts/7", True, True, "live")
CONNECTION = Descriptor(5, "tcp", 2**40 + 1, "tcp port 443", True, True, "live", port=50000)
UNANSWERED = Connection(5, "tcp", "192.0.2.1:443", 443, exchange=Exchange(90, 0, 1, 0, 20.0, 20.0, True))
PIPE = Descriptor(1, "pipe", 2**40 + 2, writable=True, far_end="live")
LOOP = Wait("loop", kind="events", is_event_loop=True)
LOCKED = Wait("lock", kind="mutex", has_timeout=False, is_private=True)
RETRY = LogReading(retry_line="429, retrying in 30 s", signals={"rate_limit": 3})


def diagnose(view, pid, accounts=NOTHING_SAID):
    return finished(Diagnostician(view, accounts).draft(pid))


def diagnosis(scene, *logs):
    return diagnose(scene.view(), scene.top.pid, Accounts(lambda pid: logs if pid == scene.top.pid else ()))


def sleeper(*waits, held=(), threads=1, **details):
    scene = RecordedScene("waiting_for_a_signal_that_means_nothing")
    scene.change_process(scene.top.pid, threads=threads)
    details.setdefault("sockets", Sockets((UNANSWERED,) * (CONNECTION in held)))
    scene.change_details(scene.top.pid, waits=waits, **details)
    scene.add_descriptors(scene.top.pid, *held)
    return scene


@pytest.mark.parametrize(
    ("name", "state", "severity"),
    [
        ("owned_spin_at_end_of_input", "spinning", "high"),
        ("owned_spin_on_a_broken_pipe", "spinning", "high"),
        ("honest_computation", "spinning", "low"),
        ("copy_one_byte_at_a_time", "working", "none"),
        ("large_but_steady", "idle", "none"),
        ("shell_at_its_prompt", "waiting_for_input", "low"),
        ("child_on_a_pipe_that_its_parent_never_reads", "blocked_on_output", "high"),
        ("two_jobs_in_a_lock_cycle", "deadlocked", "high"),
        ("job_queued_behind_a_lock", "waiting_on_lock", "high"),
        ("one_zombie", "zombie", "medium"),
    ],
)
def test_recorded_scenes(name, state, severity):
    found = diagnosis(RecordedScene(name))
    assert (found.state, found.severity) == (state, severity)


@pytest.mark.parametrize(
    ("first_mb", "gains_mb", "stretch_s", "is_runaway"),
    [
        (300, (1.2, 1.9), 0.2, False),
        (300, (40, 1.2), 0.2, False),
        (300, (2.2, 2.2), 0.2, True),
        (300, (7, 7), 1.2, True),
        (300, (5, 5), 1.2, False),
        (150, (20, 20), 0.2, False),
    ],
)
def test_memory_runs_away_only_if_it_is_large_and_gains_in_each_stretch(first_mb, gains_mb, stretch_s, is_runaway):
    scene = RecordedScene("runaway_memory")
    sizes_mb = list(accumulate(gains_mb, initial=first_mb))
    counters = (Counters(step * stretch_s, 0, int(mb * 2**20), 3, 0, 0, 0, 0) for step, mb in enumerate(sizes_mb))
    scene.change_process(scene.top.pid, rss_bytes=int(sizes_mb[-1] * 2**20))
    scene.change_details(scene.top.pid, counters=tuple(counters))
    scene.change(cpu_used_s=scene.snapshot.cpu_used_s | {scene.top.pid: 0.001})
    assert (scene.top.pid in find_troubles(scene.view())) == is_runaway


@pytest.mark.parametrize(
    ("held", "is_runaway"),
    [
        pytest.param([PIPE] * 300, True, id="pipes"),
        pytest.param([CONNECTION] * 300, True, id="calls that it never ends"),
        pytest.param([replace(CONNECTION, was_accepted=True, far_end="dead")] * 300, True, id="clients that left"),
        pytest.param([replace(CONNECTION, was_accepted=True)] * 300, False, id="clients"),
        pytest.param([PIPE, CONNECTION, TERMINAL] * 200, False, id="many kinds"),
        pytest.param([PIPE] * 100, False, id="few"),
    ],
)
def test_descriptors_run_away_only_if_one_kind_has_piled_up(held, is_runaway):
    scene = RecordedScene("runaway_descriptors")
    scene.change(descriptors={scene.top.pid: tuple(replace(one, fd=fd) for fd, one in enumerate(held))})
    assert (scene.top.pid in find_troubles(scene.view())) == is_runaway


def test_what_the_plan_calls_stuck_the_diagnosis_calls_the_same():
    states = {"futile_spin": "spinning", **{s: s for s in ("deadlocked", "blocked_on_output", "waiting_for_input")}}
    agreed = set()
    for recording in recordings.load():
        view = RecordedScene(next(iter(recording.members))).view()
        for pid, trouble in find_troubles(view).items():
            if trouble.name in states:
                assert diagnose(view, pid).state == states[trouble.name], view.describe(pid)
                agreed.add(trouble.name)
    assert agreed == set(states)


@pytest.mark.parametrize(
    ("scene", "state"),
    [
        (sleeper(Wait("x", kind="timer", has_timeout=True)), "idle"),
        (sleeper(Wait("", kind="unknown")), "unknown"),
        (sleeper(Wait("", kind="ended"), Wait("x", kind="timer"), threads=2), "idle"),
        (sleeper(Wait("x", is_uninterruptible=True)), "disk_wait"),
        (sleeper(Wait("x", 1, kind="pipe", is_writing=True), held=[PIPE]), "blocked_on_output"),
        (sleeper(Wait("x", kind="fifo", is_writing=True)), "blocked_on_output"),
        (sleeper(Wait("x", kind="fifo")), "waiting_for_input"),
        (sleeper(Wait("x", 0, kind="stream"), held=[TERMINAL, CONNECTION]), "waiting_for_input"),
        (sleeper(Wait("x", 0, kind="stream", is_writing=True), held=[TERMINAL]), "blocked_on_output"),
        (sleeper(Wait("x", 5, kind="stream"), held=[TERMINAL, CONNECTION]), "waiting_on_network"),
        (sleeper(Wait("x", kind="events", polls_only="nothing"), held=[TERMINAL]), "idle"),
        (sleeper(LOOP, held=[CONNECTION]), "idle"),
        (sleeper(LOOP, held=[CONNECTION], watched_for_input=(5,)), "waiting_on_network"),
        (sleeper(LOOP, held=[PIPE], watched_for_output=(1,)), "blocked_on_output"),
        (sleeper(LOCKED, LOCKED, threads=2), "deadlocked"),
        (sleeper(LOCKED), "waiting_on_lock"),
        (sleeper(replace(LOCKED, is_private=False), threads=2), "waiting_on_lock"),
        (sleeper(replace(LOCKED, has_timeout=None), threads=2), "waiting_on_lock"),
        (sleeper(LOCKED, replace(LOCKED, has_timeout=True), threads=2), "waiting_on_lock"),
        (sleeper(replace(LOCKED, has_timeout=True), LOCKED, threads=2), "idle"),
    ],
)
def test_one_kind_of_wait(scene, state):
    assert diagnosis(scene).state == state


def test_a_thread_that_woke_during_the_sample_is_not_blocked():
    write = Wait("x", 1, kind="pipe", is_writing=True)
    for wait, is_blocked in ((write, False), (replace(write, lasted=True), True)):
        scene = sleeper(wait, held=[PIPE])
        scene.change(cpu_used_s={scene.top.pid: 0.001})
        assert (diagnosis(scene).state == "blocked_on_output") is is_blocked


def test_with_a_hidden_call_a_prompt_in_the_log_tells_a_terminal_from_a_connection():
    scene = sleeper(Wait("x", kind="stream", call_is_hidden=True), held=[TERMINAL, CONNECTION])
    assert diagnosis(scene).state == "waiting_on_network"
    found = diagnosis(scene, LogReading(ends_in_prompt=True))
    assert (found.state, "Yama" in found.unseen[0]) == ("waiting_for_input", True)


def test_a_log_speaks_after_the_kernel_and_before_any_guess():
    assert diagnosis(sleeper(Wait("x", 1, kind="pipe", is_writing=True), held=[PIPE]), RETRY).state != "retrying"
    found = diagnosis(sleeper(LOOP, held=[CONNECTION], watched_for_input=(5,)), RETRY)
    assert (found.state, "rate limited" in found.next_steps[0]) == ("retrying", True)


def test_a_loop_in_the_log_counts_only_while_it_goes_on():
    scene, log = sleeper(Wait("x", kind="timer")), LogReading(loop_line="tool edit failed", loop_repeats=5, quiet_s=1)
    assert [diagnosis(scene, each).state for each in (log, replace(log, quiet_s=600))] == ["looping", "idle"]


def test_a_stopped_process_is_stopped_whatever_it_waited_for():
    scene = sleeper(LOCKED, threads=2)
    scene.change_process(scene.top.pid, state="T")
    assert diagnosis(scene, RETRY).state == "stopped"


def test_an_ancestor_takes_over_the_diagnosis_of_the_prompt_that_it_waits_for():
    scene = RecordedScene("ci_job_at_a_git_prompt")
    view = scene.view()
    asker = next(pid for pid in find_troubles(view) if pid in scene.members)
    parent = view.table[asker].ppid
    scene.change_details(parent, waits=(Wait("x", kind="child", lasted=True),))
    found = diagnose(scene.view(), parent)
    assert (found.state, found.severity, found.chain) == ("waiting_for_input", "high", (parent, asker))
    assert (found.culprit_pid, found.summary.count("waits for a descendant")) == (asker, 1)


def test_a_long_queue_of_locks_is_endless_only_if_it_ends_in_a_circle():
    scene, pids = sleeper(), range(100_000, 120_000)
    scene.change(processes=[replace(scene.top, pid=pid) for pid in pids], lock_waits={p: (p + 1,) for p in pids[:-1]})
    assert endless_waits(scene.view()) == {}
    scene.change(lock_waits=scene.snapshot.lock_waits | {pids[-1]: (pids[-2],)})
    assert endless_waits(scene.view()).keys() == set(pids)


@pytest.mark.parametrize(("threads", "state"), [(1, "deadlocked"), (2, "waiting_on_lock")])
def test_another_thread_may_release_a_lock_that_its_own_process_holds(threads, state):
    scene = sleeper(Wait("x", kind="file_lock"), threads=threads)
    scene.change(lock_waits={scene.top.pid: (scene.top.pid,)})
    assert diagnosis(scene).state == state


def test_a_spin_that_sleeps_between_its_calls_is_no_reason_to_advise_a_kill():
    scene = RecordedScene("owned_spin_at_end_of_input")
    first, *_, last = scene.view().details(scene.top.pid).counters
    slowly = replace(last, cpu_s=first.cpu_s + 0.015, read_calls=first.read_calls + 500)
    scene.change_details(scene.top.pid, counters=(first, slowly), waits=(Wait("x", kind="timer"),))
    found = diagnosis(scene)
    assert (found.state, found.severity, "pt kill" in " ".join(found.next_steps)) == ("spinning", "low", False)


@pytest.mark.parametrize(
    ("limit", "state", "severity"),
    [
        (Limit("memory", 63 << 20, 64 << 20, "/web", "group", is_refusing=True), "resource_exhausted", "high"),
        (Limit("memory", 63 << 20, 64 << 20, "/web", "group"), "idle", "none"),
        (Limit("memory", 60 << 20, 64 << 20, "/web", "group", stalled_share=0.5), "resource_exhausted", "high"),
        (Limit("cpu", None, 0.1, "/web", "group", stalled_share=0.9), "resource_exhausted", "low"),
        (Limit("cpu", None, 0.1, "/web", "group", stalled_share=0.05), "idle", "none"),
        (Limit("processes", 20, 20, "/web", "group", is_refusing=True), "resource_exhausted", "high"),
        (Limit("descriptors", 3, 3, ""), "idle", "none"),
    ],
)
def test_a_limit_is_the_cause_only_where_it_bites(limit, state, severity):
    found = diagnosis(sleeper(Wait("x", kind="timer", has_timeout=True), limits=(limit,)))
    assert (found.state, found.severity) == (state, severity)
