"""Which shell loops can never end because their search finds themselves, on an edited recording."""

import pytest
from msgspec.structs import replace

from process_triage.judge.stuck import self_waits
from tests.zoo.recordings import RecordedScene

SLEEP = 2**21


def loop(text):
    """A shell that runs this text, and is in a `sleep 2`."""
    scene = RecordedScene("loop_whose_pgrep_finds_only_itself")
    scene.change_identity(scene.top.pid, argv=("bash", "-c", text))
    sleep = replace(scene.top, pid=SLEEP, ppid=scene.top.pid, comm="sleep")
    scene.change(processes=[scene.top, sleep])
    scene.change_identity(SLEEP, argv=("sleep", "2"))
    return scene


@pytest.mark.parametrize(
    "text",
    [
        "until ! pgrep -f job; do sleep 2; done",
        "cd /tmp && while pgrep -f 'job run' >/dev/null 2>&1; do echo $(date); sleep 2; done; make",
        "while pgrep -af 'python.*job'; do sleep $PAUSE; done",
        "while pgrep -f '[j]ob|task'; do sleep 2; done",
        "while pgrep -f '[j]ob'; do sleep 2; done; cat job.log",
        "while ps aux | grep -q job; do sleep 2; done",
        'while [ -n "$(pgrep -f job)" ]; do sleep 2; done',
        'until [[ -z "$(pgrep -f job)" ]]; do sleep 2; done',
        "while [ $(pgrep -fc job) -gt 0 ]; do sleep 2; done",
        "until [ $(pgrep -f 'job run' | wc -l) -eq 0 ]; do sleep 2; done",
        "while true; do pgrep -f job || break; sleep 2; done",
        "while sleep 2; do pgrep -f job || break; done",
        "while :; do if ! pgrep -f job; then echo over; break; fi; sleep 2; done",
        "while true; do if pgrep -f job; then sleep 2; else exit 0; fi; done",
    ],
)
def test_these_loops_wait_for_themselves(text):
    scene = loop(text)
    assert self_waits.search_for_itself(scene.view(), scene.top.pid)


@pytest.mark.parametrize(
    "text",
    [
        "while pgrep job; do sleep 2; done",
        "while pgrep -f '[j]ob'; do sleep 2; done",
        "while pgrep -f '^python job'; do sleep 2; done",
        "while pgrep -xf job; do sleep 2; done",
        "while pgrep -Af job; do sleep 2; done",
        "while pgrep -u www -f job; do sleep 2; done",
        'while pgrep -f "$JOB"; do sleep 2; done',
        "while pgrep -f job | grep -v $$; do sleep 2; done",
        "while ps aux | grep job | grep -v grep; do sleep 2; done",
        "while [ $(pgrep -fc job) -gt 2 ]; do sleep 2; done",
        "while pgrep -f job && test -e lock; do sleep 2; done",
        "while pgrep -f job; do test -e stop && break; sleep 2; done",
        "while true; do if pgrep -f job; then test -e stop || break; fi; sleep 2; done",
        "while true; do if ! pgrep -f job; then ./start; fi; sleep 2; done",
        "until pgrep -f job; do sleep 2; done",
        "for try in 1 2 3; do pgrep -f job || break; sleep 2; done",
        "sleep 2; while pgrep -f job; do sleep 5; done",
        "while pgrep -f 'job; do sleep 2; done",
        "while true; do break; done; grep x",
    ],
)
def test_these_may_end_or_are_not_understood(text):
    scene = loop(text)
    assert self_waits.search_for_itself(scene.view(), scene.top.pid) is None


def test_a_search_is_futile_only_if_every_command_line_was_read():
    scene = RecordedScene("loop_whose_pgrep_finds_only_itself")
    assert self_waits.futile_search(scene.view(), scene.top.pid).pattern == "nightly-import"
    scene.change(words_sought=())
    assert self_waits.futile_search(scene.view(), scene.top.pid) is None
