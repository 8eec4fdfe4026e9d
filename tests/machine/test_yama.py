"""Yama lets a user trace only their descendants, which denies pt `pidfd_getfd` and /proc/PID/syscall."""

from tests.machine.scene import family, marked_kill, row_of


def test_doctor_says_that_yama_limits_a_user_and_not_root(guest):
    def yama(user):
        return next(each for each in guest.pt("doctor", user=user)["capabilities"] if each["name"] == "yama")

    assert yama("dev")["status"] == "limited"
    assert "ptrace_scope is 1" in yama("dev")["detail"]
    assert yama("root")["status"] == "ok"


def test_a_user_ends_their_leak_and_their_pool_and_not_another_users(guest, scene):
    leak, workers, anothers = scene.leak(), scene.pool(), scene.leak("guest")
    assert "not permitted" in guest.sh(f"cat /proc/{leak}/syscall", "dev", check=False).stderr
    plan = scene.plan(user="dev")
    assert marked_kill(plan) == {leak, *workers}
    assert family(row_of(plan, workers[0])) == set(workers)
    scene.apply(plan, "--recommended", user="dev", expect=2)
    assert scene.living(leak, *workers, anothers) == [anothers]


def test_a_lock_wait_and_a_full_pipe_are_traced_to_their_culprits(guest, scene):
    script = """
        exec 3>&1 >/dev/null 2>&1
        (exec 9>~/db.lock; flock 9; echo $BASHPID >&3; exec sleep 600 3>&-) &
        until ! flock --nonblock ~/db.lock true; do sleep 0.1; done
    """
    (holder,) = scene.own(guest.sh(script, "dev").stdout)
    (waiter,) = scene.own(guest.sh("flock ~/db.lock true &>/dev/null & echo $!", "dev").stdout)
    pipeline = "{ yes | sleep 600 & } &>/dev/null; echo $(jobs -p) $!"
    writer, reader = scene.own(guest.sh(pipeline, "dev").stdout)
    guest.until(f"grep -q -- '-> FLOCK.* {waiter} ' /proc/locks && grep -q pipe_write /proc/{writer}/wchan")
    for pid, answer in ((waiter, ("waiting_on_lock", holder)), (writer, ("blocked_on_output", reader))):
        diagnosis = guest.pt("agent", "introspect", "--pid", pid, user="dev")["diagnosis"]
        assert (diagnosis["state"], diagnosis["culprit_pid"]) == answer, diagnosis


def test_looking_puts_no_command_line_in_the_kernels_log(guest, scene):
    """Yama logs each denial with the target's arguments, which may hold a secret."""
    leak, workers = scene.leak(), scene.pool()
    guest.sh("dmesg --clear")
    assert marked_kill(scene.plan(user="dev")) == {leak, *workers}
    assert "ptrace attach" not in guest.sh("dmesg").stdout
