"""Services under the real system manager and a real user manager."""

import pytest

from tests.machine.scene import LEAVE, marked_kill, row_of

SERVICE = f"""
{LEAVE} leak >~/unit-leak.txt
echo listening for orders
exec sleep 600
"""


@pytest.mark.parametrize(
    ("asker", "manager", "properties"),
    [("root", "", "--uid=dev"), ("dev", "--user", "")],
    ids=["system", "user"],
)
def test_a_units_main_process_is_supervised_and_its_leak_is_not(guest, scene, asker, manager, properties):
    systemctl = f"systemctl {manager}".strip()
    guest.sh("rm -f unit-leak.txt; cat >shop.sh", "dev", input=SERVICE)
    scene.afterwards(f"{systemctl} stop shop", asker)
    guest.sh(f"systemd-run {manager} {properties} --unit=shop -p Restart=always bash /home/dev/shop.sh", asker)
    main = int(guest.sh(f"{systemctl} show --value -p MainPID shop", asker).stdout)
    guest.until(f"grep -x sleep /proc/{main}/comm && journalctl _PID={main} | grep orders")
    leak = int(guest.sh("cat ~dev/unit-leak.txt").stdout)
    assert "/shop.service" in guest.sh(f"cat /proc/{leak}/cgroup").stdout

    why = guest.pt("why", main, user=asker)
    assert why["candidate"]["supervisor"]["supervisor_command"] == f"{systemctl} stop shop.service"
    (seen,) = why["introspections"]
    assert "listening for orders" in (seen["stdout_tail"] or ""), seen
    assert "journal" in seen["stdout_source"]

    plan = scene.plan(user=asker)
    assert marked_kill(plan) == {leak}
    assert not row_of(plan, leak)["supervisor"]["detected"]
    scene.apply(plan, "--recommended", user=asker, expect=2)
    assert scene.living(main, leak) == [main]

    guest.pt("kill", main, "--action", "stop", "--yes", user=asker, expect=0)
    assert scene.living(main) == []
    assert guest.sh(f"{systemctl} is-active shop", asker, check=False).stdout == "inactive\n"
