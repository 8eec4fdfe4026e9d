"""A machine with nothing wrong: systemd, logind, sshd, Docker, and a user who is logged in."""


def test_a_healthy_machine_lists_nothing_even_after_a_week(guest, scene):
    guest.sh("true", user="dev")
    scene.age_everything(7 * 86400)
    as_root = guest.pt("agent", "plan", "--include-root")
    assert as_root["candidates"] == []
    assert (as_root["summary"]["sandboxed"], as_root["summary"]["unreadable"]) == (False, 0)
    assert guest.pt("agent", "plan", user="dev")["candidates"] == []
    assert guest.pt("agent", "investigate")["findings"] == []
    assert guest.sh("pt check --include-root").stdout.startswith("OK")
