"""`pt tui` on real processes: through Textual's pilot, and on a real terminal."""

import os
import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from process_triage.store import locks, paths
from tests.support import cli, processes
from tests.support.launchers import ended_claude
from tests.support.pilot import review
from tests.support.processes import alive, leak, orphan, wait_until
from tests.support.terminal import Terminal
from tests.support.warm_cli import pt

pytestmark = pytest.mark.live

HOSTILE = "[b]x[/b][@click=app.quit]y[/][/nope]"
WITH_A_CHILD = "os.fork() and print('ready'); signal.pause()"
DEAF_TO_TERM = "signal.signal(signal.SIGTERM, signal.SIG_IGN); print('ready'); signal.pause()"
LEAVES_ALTERNATE_SCREEN = "\x1b[?1049l"


def leaked_server(port):
    command = [sys.executable, "-u", "-m", "http.server", "--bind", "127.0.0.1", str(port)]
    return leak(command=command, env=ended_claude("one"))


def test_a_clean_up_from_selection_to_verified_result():
    family, server, doubtful = leak(WITH_A_CHILD), leaked_server(8123), orphan(["sleep", "600"])
    (child,) = processes.children(family)

    async def script(person):
        await person.sees("2 to kill", ":8123", "claude ended", "Reasons to kill")
        await person.press("a", "x")
        await person.sees("Kill 2 families?", "and :8123")
        assert alive(family) and alive(server)
        await person.press("y")
        await person.sees("worked on 2 of 2 families", f"gone  {family}", f"gone  {server}")
        await person.press("enter")
        await person.until(lambda: person.pids() == [doubtful])

    (session_id,) = review(script).acted_in
    assert [alive(pid) for pid in (family, child, server, doubtful)] == [False, False, False, True]
    socket.create_server(("127.0.0.1", 8123)).close()
    status = pt("agent", "sessions", "--session", session_id)["session"]
    assert (status["state"], status["successful"]) == ("verified", 2)


def test_only_y_acts_and_only_on_what_was_chosen():
    spared, chosen = leak(), leak()

    async def script(person):
        await person.press("a", "x")
        await person.sees("Kill 2 families?")
        await person.press("enter", "space", "x", "n", "escape")
        await person.goes_to(chosen)
        await person.press("x")
        await person.sees("Kill 1 family?")
        assert alive(spared) and alive(chosen)
        await person.press("y")
        await person.sees("worked on 1 of 1 family")

    review(script)
    assert alive(spared) and not alive(chosen)


def test_a_kill_row_is_judged_again_after_the_question():
    server = leaked_server(8123)

    async def script(person):
        await person.press("x")
        await person.sees("Kill 1 family?")
        with socket.create_connection(("127.0.0.1", 8123)):
            await person.press("y")
            await person.sees("worked on 0 of 1", "refused", "posterior_threshold")

    review(script)
    assert alive(server)


def test_what_the_dialog_showed_as_refused_is_left_alone_even_if_the_gate_opens():
    first, second = leak(), leak()

    async def script(person):
        await person.press("a")
        pt("keep", first, expect=0)
        await person.press("x")
        await person.sees("Kill 1 family?", "not_protected", "1 more will be left alone")
        pt("keep", "--remove", first, expect=0)
        await person.press("y")
        await person.sees("worked on 1 of 1")

    review(script)
    assert alive(first) and not alive(second)


def test_a_reused_pid_is_not_shown_pinned_or_killed():
    pid = leak()

    async def script(person):
        os.kill(pid, signal.SIGKILL)
        processes.reuse_pid(pid)
        await person.press("left")
        await person.sees("belongs to another process")
        await person.press("p")
        await person.sees("no longer the process")
        await person.press("x")
        await person.sees("Cannot kill this family", "identity_valid")
        await person.press("y")

    assert review(script).acted_in == []
    assert alive(pid) and pt("keep", "--list", "--format", "json")["pins"] == []


def test_progress_is_live_and_quitting_waits_for_the_signals():
    stubborn = leak(DEAF_TO_TERM)

    async def script(person):
        await person.press("x")
        await person.sees("KILL after 600 s")
        await person.press("y")
        await person.sees("sent TERM")
        await person.press("q", "ctrl+c")
        await person.sees("Signals are being sent")
        os.kill(stubborn, signal.SIGKILL)
        await person.sees("worked on 1 of 1")

    review(script, grace_s=600)


def test_a_review_row_shows_its_doubt_and_takes_another_action():
    doubtful = orphan(["sleep", "600"])

    async def script(person):
        await person.press("x")
        await person.sees("Kill 1 family?", "Marked review")
        await person.press("right")
        await person.sees("Pause 1 family?")
        await person.press("y")
        await person.sees("worked on 1 of 1", "paused")

    review(script)
    assert processes.state(doubtful) == "T"


def test_a_held_lock_is_explained_and_nothing_is_signalled():
    pid = leak()

    async def script(person):
        await person.press("x")
        await person.sees("Kill 1 family?")
        with locks.sole_apply(paths.data_folder()):
            await person.press("y")
            await person.sees("back to the list", "not done")

    review(script)
    assert alive(pid)


def test_pinning_spares_a_family_until_it_is_unpinned():
    pid = leak()

    async def script(person):
        await person.press("p")
        await person.sees("1 spared")
        assert [pin["pid"] for pin in pt("keep", "--list", "--format", "json")["pins"]] == [pid]
        await person.press("p")
        await person.sees("1 to kill")

    review(script)


def test_filter_sort_and_rescan():
    small, large = leak(), leak("data = b'x' * 30_000_000; print('ready'); signal.pause()")
    server = leaked_server(8123)

    async def script(person):
        await person.press("s")
        assert person.pids()[0] == large
        await person.press("a", "slash", *":8123", "enter")
        assert person.pids() == [server]
        await person.sees("1 selected")
        await person.press("slash", "end", "q", "x", "enter")
        await person.sees("No family matches")
        await person.press("x", "space", "p", "escape")
        await person.goes_to(server)
        os.kill(small, signal.SIGKILL)
        await person.press("r")
        await person.until(lambda: person.pids() == [large, server])
        assert person.app.review.table.current.pid == server

    assert review(script).acted_in == []


def test_enlarged_details_keep_their_own_row_in_view():
    *_, last = leak(), leak(), orphan(["sleep", "600"])

    async def script(person):
        await person.press("end", "z")
        await person.until(lambda: re.findall(r"(?m)^ +(\d+)  ", person.screen()) == [str(last)])

    review(script)


@pytest.mark.parametrize("size", [(80, 24), (40, 12), (200, 50)])
def test_every_page_shows_hostile_text_as_text(size):
    script_name, log = "[i]\x1b[2J.py", Path("job.log")
    Path(script_name).write_text(f"import time; print({HOSTILE!r}); print('password=hunter2'); time.sleep(600)")
    with log.open("w") as output:
        orphan([sys.executable, "-u", script_name], stdout=output, stderr=output)
    wait_until(lambda: "hunter2" in log.read_text())
    log.unlink()

    async def script(person):
        screens = [await person.sees("Evidence")]
        for key, text in (("right", "[i]\\x1b[2J.py"), ("right", "State"), ("right", HOSTILE), ("x", "Kill 1 family?")):
            await person.press(key)
            screens.append(await person.sees(text))
        await person.press("n", "p")
        screens.append(await person.sees("Pinned"))
        assert not any("\x1b" in screen or "hunter2" in screen for screen in screens)

    review(script, size=size)


def test_with_nothing_to_clean_every_key_is_harmless():
    async def script(person):
        await person.sees("No leak among", "only this sandbox", "run pt outside")
        await person.press("space", "a", "x", "p", "s", "down", "end", "enter", "z", "right", "J", "escape", "?")
        await person.sees("Scan again")

    assert review(script).acted_in == []


def test_on_a_real_terminal_it_cleans_and_names_the_report():
    pid = leak()
    terminal = Terminal("tui", *cli.QUICK, "--settle", "0.1").wait_for("1 to kill")
    terminal.type("x").wait_for("Kill 1 family?").type("y").wait_for("Verified").type("\x03")
    assert "pt report --session pt-" in terminal.finish().rpartition(LEAVES_ALTERNATE_SCREEN)[2]
    assert not alive(pid)


def test_a_filter_typed_in_one_burst_runs_no_commands():
    leak(), leak(command=["sh", "-c", "echo; exec /bin/sleep 600"])
    terminal = Terminal("tui", *cli.QUICK).wait_for("2 to kill")
    terminal.type("/bin/sleep\r").wait_for("1 of 2 shown").type("\x03").finish()
    assert pt("keep", "--list", "--format", "json")["pins"] == []


def killing():
    terminal = Terminal("tui", *cli.QUICK, "--grace", "10m", "--settle", "0").wait_for("1 to kill")
    return terminal.type("x").wait_for("Kill 1 family?").type("y").wait_for("sent TERM")


def assert_the_action_finished():
    (session,) = pt("agent", "sessions")["sessions"]
    assert session["state"] in ("applied", "verified") and session["successful"] == 1


def test_term_restores_the_terminal_and_lets_the_action_finish():
    stubborn, terminal = leak(DEAF_TO_TERM), killing()
    terminal.process.terminate()
    terminal.wait_for(LEAVES_ALTERNATE_SCREEN)
    os.kill(stubborn, signal.SIGKILL)
    assert "Interrupted by SIGTERM" in terminal.finish(expect=6).rpartition(LEAVES_ALTERNATE_SCREEN)[2]
    assert_the_action_finished()


def test_a_closed_terminal_ends_it_once_the_action_has_finished():
    stubborn, terminal = leak(DEAF_TO_TERM), killing()
    os.close(terminal._master)
    os.kill(stubborn, signal.SIGKILL)
    assert terminal.process.wait(30) == 6
    assert_the_action_finished()


def test_it_refuses_to_start_without_a_terminal():
    assert "needs an interactive terminal" in pt("tui", expect=11).stderr


def test_a_missing_extra_gives_the_install_command():
    Path("sitecustomize.py").write_text("import sys; sys.modules['textual'] = None")
    assert "pip install '.[tui]'" in pt("tui", expect=11, env={"PYTHONPATH": os.getcwd()}).stderr


def test_a_crash_is_one_line_and_shows_no_variables():
    breakage = "import process_triage.workflow.review as review; review.make_plan = lambda *given, **more: 1 / 0"
    Path("sitecustomize.py").write_text(breakage)
    text = Terminal("tui", env={"PYTHONPATH": os.getcwd()}).finish(expect=20)
    (line,) = text.rpartition(LEAVES_ALTERNATE_SCREEN)[2].strip().splitlines()
    assert "ZeroDivisionError" in line
