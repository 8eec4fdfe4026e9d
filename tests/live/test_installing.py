"""What a newcomer does: install it, and follow the README."""

import functools
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from process_triage.model.version import VERSION
from tests.support import sandbox
from tests.support.cli import plan, write_config
from tests.support.processes import alive, leak, output_of

README = (sandbox.CHECKOUT / "README.md").read_text()


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def readme_commands(first_word):
    (block,) = (block for block in blocks(README, "sh") if block.split()[0] == first_word)
    return block


def sleepers():
    return [each.pid for each in psutil.process_iter() if alive(each.pid) and each.cmdline() == ["sleep", "999"]]


def follow_the_readmes_leak():
    stage, see, clean = readme_commands("python3").splitlines()
    run = functools.partial(subprocess.run, shell=True, check=True, capture_output=True, text=True)
    run(stage)
    (pid,) = sleepers()
    assert re.search(rf"{pid} +sleep .* kill", run(see).stdout)
    run(clean)
    assert sleepers() == []


@pytest.mark.live
def test_the_readmes_leak_as_a_user():
    follow_the_readmes_leak()


@pytest.mark.live(root=True)
def test_the_readmes_leak_as_root():
    follow_the_readmes_leak()


@pytest.mark.live
def test_the_example_config_is_accepted():
    write_config("\n".join(blocks((sandbox.CHECKOUT / "docs/configuration.md").read_text(), "toml")))
    assert plan(expect=0)["candidates"] == []


def test_links_between_the_docs_lead_somewhere():
    for page in [*sandbox.CHECKOUT.glob("*.md"), *sandbox.CHECKOUT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.live
def test_the_wheel_runs_outside_the_checkout():
    """With this environment's dependencies. `make test-installers` tries the real installers."""
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", sandbox.HOME]
    subprocess.run(build, cwd=sandbox.CHECKOUT, check=True, capture_output=True)
    (wheel,) = Path().glob("*.whl")
    shutil.unpack_archive(wheel, "site", "zip")
    assert Path(f"site/process_triage-{VERSION}.data/data/share/man/man1/pt.1").exists()
    assert files_under(Path("site/process_triage")) == files_under(sandbox.CHECKOUT / "src/process_triage")

    os.environ["PYTHONPATH"] = os.path.abspath("site")
    loaded_from = output_of(sys.executable, "-c", "import process_triage; print(process_triage.__file__)")
    assert loaded_from.startswith(os.environ["PYTHONPATH"])
    pid = leak()
    assert plan(expect=1)["recommended"]["preselected_pids"] == [pid]


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if "__pycache__" not in path.parts}


def make_venv_under_python_3_9(monkeypatch, path):
    main = runpy.run_path(str(sandbox.CHECKOUT / "scripts/make_venv.py"))["main"]
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(path))
        patch.setattr(sys, "version_info", (3, 9, 18))
        return main("folder", "requirement")


def test_make_looks_for_a_newer_python_and_else_says_how_to_get_one(monkeypatch, tmp_path):
    def add(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    add("python3.11", "exit 127")  # as a pyenv shim of a version that is not selected
    add("python3.11-config", "exit 0")
    with pytest.raises(SystemExit, match=r"(?s)This one is 3\.9.*make PYTHON="):
        make_venv_under_python_3_9(monkeypatch, tmp_path)

    add("python3.12", f'echo "$2 $3" >{tmp_path}/arguments')
    assert make_venv_under_python_3_9(monkeypatch, tmp_path) == 0
    assert (tmp_path / "arguments").read_text() == "folder requirement\n"
