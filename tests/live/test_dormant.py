"""`dormant_after` ends long-idle orphans that nothing else proves, and never with full confidence."""

import pytest

from tests.support.cli import actions, write_config
from tests.support.processes import NAP, age_everything, alive, leak, orphan, python
from tests.support.samples import keep_at_work
from tests.support.warm_cli import apply, plan

pytestmark = pytest.mark.live


def test_only_what_is_cut_off_and_long_idle_is_dormant():
    dormant, silent = leak(NAP), orphan(python(NAP))
    listening = leak(f"listener = socket.create_server(('127.0.0.1', 0)); {NAP}")
    reading = leak("print('ready')\nwhile True: open('/etc/passwd').read(); time.sleep(0.01)")
    everyone = dormant, silent, listening, reading
    keep_at_work(reading)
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
    pid = leak(NAP)
    plan()
    age_everything(30 * 86400)
    assert actions(plan(), pid) == ["review"]
