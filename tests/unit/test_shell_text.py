"""What pt reads from the text of `sh -c`. Whatever it cannot follow must count as more work to come."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from process_triage.judge import scripts
from process_triage.store.model_data import builtin_launchers


def ends_with_sleep(text, in_background=False):
    return scripts.ends_with(text, "sleep".__eq__, ["600"], in_background=in_background)


@pytest.mark.parametrize(
    "text",
    [
        "sleep 600",
        "cd app && sleep 600",
        "sleep 1; sleep 600",
        "X=1 exec sleep 600 2>&1",
        "sleep 600 | cat",
        "sleep 600 & wait",
        "{ sleep 600; }",
        "sleep 600; exit 0",
        "echo 'a; b'; sleep 600\n",
        "# it can't start yet\nsleep 600  # then; nothing",
    ],
)
def test_nothing_is_left_after_the_command(text):
    assert ends_with_sleep(text)


@pytest.mark.parametrize(
    "text",
    [
        "sleep 600 && cp old live",
        "sleep 600 || alert",
        "sleep 600\nbackup",
        "sleep 600; backup; sleep 600",
        "sleep $DELAY; backup; sleep 600",
        "while backup; do sleep 600; done",
        "while :; do backup; sleep 600; done",
        "trap backup EXIT; sleep 600",
        "later() { sleep 600; }; later; backup",
        "cp old $(sleep 600)",
        "cp old `true; sleep 600`",
        "eval 'sleep 600; backup'; sleep 600",
        "sleep 600 & wait; backup",
        "sleep 600; exit $(backup)",
        "cat <<END\nsleep 600\nEND",
        "backup",
        'sleep 600 && reply="$(backup)"',
        "sleep 600; > app.log",
        "time sleep 600",
        "# it's slow\nuntil up; do sleep 600; done\n# we're done\nbackup; sleep 600",
        "sleep 600; echo it's",
        "sleep 600; echo a#b; backup",
        ". ./wait.sh && backup && sleep $T",
        ". ./lib.sh; deploy & sleep 1",
    ],
)
def test_more_may_follow_the_command(text):
    assert not ends_with_sleep(text)


def test_a_background_list_ends_at_its_ampersand():
    assert ends_with_sleep("cd app && sleep 600 & echo started", in_background=True)
    assert not ends_with_sleep("sleep 600 && backup & echo started", in_background=True)


@pytest.mark.parametrize("group", ["(sleep 600 & wait $!; %s) &", "{ sleep 600 | cat & wait; %s; } & echo started"])
def test_an_ampersand_inside_brackets_does_not_end_them(group):
    assert ends_with_sleep(group % "exit", in_background=True)
    assert not ends_with_sleep(group % "backup", in_background=True)


@pytest.mark.parametrize(
    ("text", "is_endless"),
    [
        ("while true; do read line; echo $line; done", True),
        ("cd app; while :; do read; done", True),
        ("until [ -f ready ]; do read -t 1; done; job", False),
        ("while :; do read; [ -f ready ] && job; done", False),
        ("while :; do read; if [ -f ready ]; then job; fi; done", False),
        ("while :; do read; case $SECONDS in 60) break;; esac; done; job", False),
        ("", False),
    ],
)
def test_a_loop_is_endless_only_if_it_tests_nothing(text, is_endless):
    assert scripts.loops_without_end(text) == is_endless


def test_an_agents_wrapper_is_removed():
    text = "source /home/a/snapshot.sh && eval 'echo '\"'\"'a b'\"'\"'' < /dev/null && pwd -P >| /tmp/claude-1-cwd"
    assert scripts.unwrapped(text, builtin_launchers()) == "echo 'a b'"
    assert scripts.unwrapped("echo a", builtin_launchers()) is None


@given(st.text("ab '\"\\;&|()<>$`\n=#"))
def test_any_text_can_be_read(text):
    assert scripts.steps_of(text)[-1].then == ""
