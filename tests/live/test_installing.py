"""What a newcomer does: install it, and follow the README."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from process_triage.model.version import VERSION
from tests.support import sandbox
from tests.support.cli import QUICK, plan, write_config
from tests.support.processes import alive, leak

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


def copy_of_the_sources(folder):
    folder.mkdir()
    for name in ("pyproject.toml", "README.md", "Makefile"):
        shutil.copy(sandbox.CHECKOUT / name, folder)
    for name in ("src", "scripts"):
        shutil.copytree(sandbox.CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    return folder


@pytest.mark.live
@pytest.mark.needs("git")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_when_installed_outside_the_checkout(source):
    """The sandbox has no network, so the dependencies are this environment's."""
    clone = copy_of_the_sources(Path.home() / "clone")
    pip, offline = (
        [sys.executable, "-m", "pip", "-q", "--no-cache-dir"],
        ["--no-deps", "--no-index", "--no-build-isolation"],
    )
    if source == "wheel":
        subprocess.run([*pip, "wheel", *offline, clone], check=True)
        (requirement,) = Path().glob("*.whl")
    else:
        commit = "git init -q && git add . && git -c user.name=pt -c user.email=pt@localhost commit -qm sources"
        subprocess.run(commit, shell=True, check=True, cwd=clone)
        requirement = f"git+file://{clone}"
    subprocess.run([*pip, "install", *offline, "--target", "site", requirement], check=True)
    shutil.rmtree(clone)

    def run(*command):
        environment = {**os.environ, "PYTHONPATH": str(Path.home() / "site")}
        return subprocess.run(command, capture_output=True, text=True, env=environment).stdout.strip()

    assert run(sys.executable, "-c", "import process_triage; print(process_triage.__file__)").startswith(
        "/tmp/home/site"
    )
    assert run("site/bin/process-triage", "--version") == f"pt {VERSION}"
    pid = leak()
    planned = json.loads(run("site/bin/pt", "agent", "plan", *QUICK))
    assert planned["recommended"]["preselected_pids"] == [pid]
    run("site/bin/pt", "report", "--session", planned["session_id"], "--out", "report.html")
    assert str(pid) in Path("report.html").read_text()


def test_make_run_sets_itself_up(tmp_path):
    """Installs from the package index, outside the sandbox, and then runs inside it."""
    if reason := sandbox.unavailable_reason():
        pytest.skip(reason)
    clone = copy_of_the_sources(tmp_path / "clone")
    assert readme_commands("make").startswith("make run ")
    subprocess.run(["make", "-C", clone, f"PYTHON={sys.executable}", ".venv-run/.installed"], check=True)

    def make_run():
        return subprocess.check_output(["make", "--silent", "-C", clone, "run"], text=True)

    assert len(sandbox.run(make_run, root=True, keep=[clone]).splitlines()) == 1
