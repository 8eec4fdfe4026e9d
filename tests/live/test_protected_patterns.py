"""A pattern protects its job however the two are spelled, and however long the command line is."""

import os
from unicodedata import normalize

import pytest

from tests.support.cli import BRISK, QUICK, actions, write_config
from tests.support.processes import HANG, alive, leak, python
from tests.support.sandbox import HOME
from tests.support.warm_cli import apply, plan, pt

pytestmark = pytest.mark.live

SPELLINGS = ["~/bin/nightly", "$HOME/bin/nightly", "${HOME}/bin/nightly", f"{HOME}/bin/nightly"]


def job(*arguments, **options):
    return leak(command=python(HANG, *arguments), **options)


@pytest.mark.parametrize("pattern", [*SPELLINGS, "~dev/bin/nightly", "~/b*/nightly"])
def test_a_home_matches_in_every_spelling(pattern):
    os.mkdir("bin")
    wanted = [*map(job, SPELLINGS), job('"$HOME"/bin/nightly'), job("./nightly", cwd="bin")]
    others = [job("/opt/bin/nightly"), job("./weekly", cwd="bin")]
    write_config(f"protected_patterns = ['{pattern}']")
    pt("clean", "--yes", *BRISK, expect=0)
    assert list(map(alive, wanted + others)) == [True] * len(wanted) + [False] * len(others)


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("pattern", ["RÉSUMÉ", "r?sumé"])
def test_either_form_of_an_accent_matches(pattern, form):
    jobs = job(normalize("NFC", "résumé.py")), job(normalize("NFD", "résumé.py")), job("resume.py")
    write_config(f"protected_patterns = ['{normalize(form, pattern)}']")
    assert actions(plan(), *jobs) == ["spare", "spare", "kill"]


def test_a_long_command_line_is_matched_whole_and_a_stored_part_of_one_is_unknown():
    matched, other, short = job("x" * 50_000, *["y"] * 500, "nightly"), job("x" * 50_000), job()
    session_id = pt("agent", "snapshot")["session_id"]
    planned = plan()
    write_config("protected_patterns = ['nightly']")
    assert actions(plan("--session", session_id), matched, other, short) == ["spare", "spare", "kill"]
    apply(planned, "--pids", f"{matched},{other}", expect=4)
    assert (alive(matched), alive(other)) == (True, False)


@pytest.mark.parametrize("filler", ["b'x'", "b'\\0'"], ids=["cut by the kernel", "wiped"])
def test_a_command_line_that_cannot_be_read_whole_is_never_killed(filler):
    overwrite = f"""
        start, end = map(int, open('/proc/self/stat').read().rpartition(')')[2].split()[45:47])
        memory = os.open('/proc/self/mem', os.O_WRONLY)
        os.pwrite(memory, ({filler} * (end - start)).replace(b'x' * 70_000, b'x' * 69_993 + b'nightly'), start)
        os.close(memory)
        {HANG}
    """
    pid = leak(command=python(overwrite, "x" * 80_000))
    write_config("protected_patterns = ['nightly']")
    refused = pt("agent", "apply", "--yes", "--pids", pid, *QUICK, expect=4)
    assert "cannot be checked" in refused["error"]["message"]
    assert alive(pid)
