"""A login on a terminal, which logind keeps in a session scope for as long as anything from it runs."""

import re
import subprocess

from tests.machine.scene import LEAVE, marked_kill, row_of

TYPED = f"""
nohup python3 -um http.server --bind 127.0.0.1 8000 >server.log 2>&1 &
echo $! >server.txt
nohup sh -c 'sleep 600; echo done' >job.log 2>&1 &
echo $! >job.txt
{LEAVE} leak >leak.txt
exit
"""


def test_after_logout_the_leak_is_ended_and_the_nohup_jobs_stay(guest, scene):
    login = ["ssh", "-F", guest.folder / "ssh_config", "-tt", "-o", "ControlPath=none", "dev@guest"]
    subprocess.run(login, input=TYPED, text=True, capture_output=True, check=True, timeout=180)
    server, job, leak, sleep = scene.own(guest.sh("cat {server,job,leak}.txt; pgrep -P $(cat job.txt)", "dev").stdout)
    session = re.search(r"session-(\w+)\.scope", guest.sh(f"cat /proc/{leak}/cgroup").stdout)[1]
    guest.until(f"loginctl show-session {session} | grep -x State=closing && grep Serving ~dev/server.log")
    scene.age_everything(3600)

    assert marked_kill(scene.plan()) == {leak}
    plan = scene.plan(user="dev")
    assert marked_kill(plan) == {leak}
    assert not any(row["supervisor"]["detected"] for row in plan["candidates"])
    assert row_of(plan, leak)["evidence"]["owner"] == "gone"
    scene.apply(plan, "--recommended", user="dev", expect=2)
    assert scene.living(server, job, sleep, leak) == [server, job, sleep]
