"""The units in deploy/systemd and those of `pt setup timer`, installed as the docs say and fired by their timers."""

from tests.machine.scene import metric

# All that differs from an installation: the timer does not wait for minutes.
SOONER = "[Timer]\nOnActiveSec=1s\nOnUnitInactiveSec=1s\nRandomizedDelaySec=0\nAccuracySec=1s\n"
METRICS = "/var/lib/process_triage_metrics/pt.prom"


def hurry(guest, units, user):
    guest.sh(f"mkdir -p {units}/pt-watch.timer.d; cat >{units}/pt-watch.timer.d/sooner.conf", user, input=SOONER)


def test_the_system_timer_reports_a_leak_and_with_apply_ends_it(guest, scene):
    leak = scene.leak()
    scene.age_everything(3600)
    scene.afterwards("""
        systemctl disable --now pt-watch.timer pt-watch.service
        rm -r /etc/systemd/system/pt-watch.* /var/lib/process_triage /var/lib/process_triage_metrics
        systemctl daemon-reload
    """)
    guest.put(["deploy"], "/opt/checkout")
    hurry(guest, "/etc/systemd/system", "root")
    guest.sh("""
        cd /opt/checkout
        cp deploy/systemd/pt-watch.* /etc/systemd/system/
        systemctl enable --now pt-watch.timer
    """)
    guest.until(f"journalctl -u pt-watch | grep ' new {leak} .*kill'")
    metrics = guest.until(f"cat {METRICS}", user="guest")  # as node_exporter would, which is not root
    assert metric(metrics, "pt_candidates", action="kill") == 1
    assert scene.living(leak) == [leak]

    guest.sh("sed -i '/^ExecStart=/s/$/ --apply/' /etc/systemd/system/pt-watch.service; systemctl daemon-reload")
    guest.until(f"journalctl -u pt-watch | grep ' killed {leak} ' && grep '^pt_kills_total 1' {METRICS}")
    assert scene.living(leak) == []
    assert guest.pt("agent", "sessions", under=["env", "PT_DATA_DIR=/var/lib/process_triage"])["sessions"]


def test_the_timer_of_pt_setup_ends_a_users_leak_and_can_be_undone(guest, scene):
    leak = scene.leak()
    scene.age_everything(3600)
    scene.afterwards("systemctl --user disable --now pt-watch.timer pt-watch.service; rm -r ~/.config/systemd", "dev")
    hurry(guest, "~/.config/systemd/user", "dev")
    guest.pt("setup", "timer", "--yes", user="dev")
    guest.until(f"journalctl --user -u pt-watch | grep ' killed {leak} '", "dev")
    assert scene.living(leak) == []
    guest.pt("setup", "--undo", "--yes", user="dev")
    assert (
        "pt-watch" not in guest.sh("systemctl --user list-timers --all; systemctl --user list-unit-files", "dev").stdout
    )
