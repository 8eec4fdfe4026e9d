"""`dormant_after` ends long-idle orphans that nothing else proves, and never with full confidence."""

import pytest

from tests.support.cli import apply, plan, write_config
from tests.support.processes import age_everything, alive, leak, orphan, python

pytestmark = pytest.mark.live
RESTS = "print('ready'); time.sleep(600)"


def actions(planned, *pids):
    return [planned.candidate(pid)["recommended_action"] for pid in pids]


def test_only_what_is_cut_off_and_long_idle_is_dormant():
    dormant, silent = leak(RESTS), orphan(python(RESTS))
    listening = leak(f"listener = socket.create_server(('127.0.0.1', 0)); {RESTS}")
    reading = leak("print('ready')\nwhile True: open('/etc/passwd').read(); time.sleep(0.01)")
    everyone = dormant, silent, listening, reading
    write_config('dormant_after = "1d"')
    assert actions(plan(), *everyone) == ["review"] * 4
    age_everything(2 * 86400)
    planned = plan()
    assert planned["recommended"]["preselected_pids"] == [dormant]
    assert 0.95 < planned.candidate(dormant)["posterior"]["abandoned"] < 0.99
    assert apply(planned, "--recommended", "--min-posterior", "0.99", expect=4)["error"]["code"] == "GATE_FAILED"
    apply(planned, "--recommended", expect=2)
    assert [pid for pid in everyone if not alive(pid)] == [dormant]


def test_it_is_off_by_default():
    pid = leak(RESTS)
    plan()
    age_everything(30 * 86400)
    assert actions(plan(), pid) == ["review"]
