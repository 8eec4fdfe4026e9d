"""What `pt why` says of a loop that waits until pgrep finds nothing."""

import pytest

from tests.support import cli, processes
from tests.zoo.stage import asleep


@pytest.mark.live
@pytest.mark.needs("pgrep")
def test_a_loop_is_told_why_it_cannot_end_once_its_job_has_gone():
    job = processes.start(processes.program("nightly-import", "print(); signal.pause()"), **processes.PIPES)
    processes.read_line(job.stdout)
    loop = processes.start(["bash", "-c", "until ! pgrep -f nightly-import; do sleep 600; done"]).pid
    processes.wait_until(lambda: asleep(loop, "sleep"), "the loop to sleep")
    assert cli.pt("why", loop, "--format", "json")["diagnosis"]["state"] != "looping"
    job.kill()
    job.wait()
    why = cli.pt("why", loop, "--format", "json")
    assert (why["diagnosis"]["state"], why.candidate(loop)["recommended_action"]) == ("looping", "review")
    assert "`pgrep -f nightly-import` finds nothing, but that finds the loop's own" in why["diagnosis"]["summary"]
