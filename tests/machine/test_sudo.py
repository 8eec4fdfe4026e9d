"""The real sudo, with its PAM session and its reset environment."""

from tests.machine.scene import marked_kill


def test_sudo_reaches_other_users_and_keeps_the_callers_pins(guest, scene):
    pinned, own, anothers, roots = scene.leak(), scene.leak(), scene.leak("guest"), scene.leak("root")
    guest.pt("keep", pinned, user="dev")
    with_sudo = {"user": "dev", "under": ["sudo"]}
    plan = scene.plan(**with_sudo)
    assert marked_kill(plan) == {own, anothers}
    scene.apply(plan, "--recommended", expect=2, **with_sudo)
    assert scene.living(pinned, own, anothers, roots) == [pinned, roots]
    assert guest.sh("find ~dev ! -user dev").stdout == ""


def test_sudo_finds_the_config_that_the_callers_environment_named(guest, scene):
    leak = scene.leak()
    guest.sh("cat >careful.toml", "dev", input='protected_patterns = ["python3"]\n')
    plan = scene.plan(user="dev", under=["env", "PT_CONFIG=/home/dev/careful.toml", "sudo"])
    assert marked_kill(plan) == set()
    assert marked_kill(scene.plan(user="dev", under=["sudo"])) == {leak}
