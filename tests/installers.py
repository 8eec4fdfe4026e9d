"""Installs pt as docs/install.md says, with the real pipx, uv and make. `make test-installers` runs this.

They fetch from the package index, so they run outside the sandbox. The pt that they install runs inside it.
OLD_PYTHON names a Python older than 3.11, which then stands in for the system's.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from process_triage.model.version import VERSION
from tests.support import sandbox
from tests.support.cli import QUICK
from tests.support.processes import leak

NEW_PYTHON = Path(sys.executable).resolve()
NEW_NAME = f"python3.{sys.version_info.minor}"
EXTRAS = {"tui", "mcp", "fleet", "stacks"}
FROM_WHEEL, FROM_GIT = "{wheel}", "process-triage @ git+file://{clone}"
FROM_WHEEL_WITH_EXTRAS, FROM_GIT_WITH_EXTRAS = "{wheel}[all]", "process-triage[all] @ git+file://{clone}"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A clone of the last commit, and a wheel that is built from its sdist."""
    folder = tmp_path_factory.mktemp("sources")
    run("git", "clone", sandbox.CHECKOUT, folder / "clone")
    build = (sys.executable, "-m", "hatchling", "build", "--directory", folder, "--target")
    run(*build, "sdist", cwd=folder / "clone")
    run("tar", "-xf", f"process_triage-{VERSION}.tar.gz", cwd=folder)
    run(*build, "wheel", cwd=folder / f"process_triage-{VERSION}")
    return {"clone": folder / "clone", "wheel": next(folder.glob("*.whl"))}


@pytest.fixture
def environment(tmp_path, tmp_path_factory):
    """Keeps the installers to tmp_path. Their PATH has the system's programs, but no Python yet."""
    (tmp_path / "path").mkdir()
    for name in {*os.listdir("/usr/bin"), "pipx", "uv"}:
        if not name.startswith("python") and (program := shutil.which(name)):
            (tmp_path / "path" / name).symlink_to(program)
    folders = {
        "PATH": "path",
        "PIPX_HOME": "pipx",
        "PIPX_BIN_DIR": "bin",
        "PIPX_MAN_DIR": "man",
        "UV_TOOL_DIR": "uv",
        "UV_TOOL_BIN_DIR": "bin",
        "UV_PYTHON_INSTALL_DIR": "pythons",
    }
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "PYTHON"))},
        **{name: str(tmp_path / folder) for name, folder in folders.items()},
        "UV_CACHE_DIR": str(tmp_path_factory.getbasetemp() / "uv-cache"),
        "UV_PYTHON_DOWNLOADS": "never",
    }


@pytest.fixture
def old_system(environment):
    if "OLD_PYTHON" not in os.environ:
        pytest.skip("set OLD_PYTHON to the path of a Python older than 3.11")
    Path(environment["PATH"], "python3").symlink_to(os.environ["OLD_PYTHON"])
    return environment | {"PIPX_DEFAULT_PYTHON": os.environ["OLD_PYTHON"]}


def add_the_new_python(environment, name):
    Path(environment["PATH"], name).symlink_to(NEW_PYTHON)


def assert_pt_works(folder, extras):
    def try_it():
        os.environ["PATH"] = "/usr/bin:/bin"  # without this environment's py-spy
        pt, pid = folder / "bin/pt", leak()
        assert run(folder / "bin/process-triage", "--version") == f"pt {VERSION}\n"
        planned = json.loads(run(pt, "agent", "plan", *QUICK, "--include-root", "--exit-zero"))
        assert planned["recommended"]["preselected_pids"] == [pid]
        run(pt, "report", "--session", planned["session_id"], "--out", "report.html")
        return json.loads(run(pt, "agent", "capabilities"))["capabilities"]

    checks = sandbox.run(try_it, root=True, keep=[folder])
    usable = {check["name"].removeprefix("extra_") for check in checks if check["status"] == "ok"}
    assert usable & EXTRAS == extras


@pytest.mark.parametrize("source", [FROM_WHEEL, FROM_WHEEL_WITH_EXTRAS, FROM_GIT, FROM_GIT_WITH_EXTRAS])
@pytest.mark.parametrize("installer", ["pipx install", "uv tool install"])
def test_each_installer_and_source(installer, source, sources, environment, tmp_path):
    add_the_new_python(environment, "python3")
    run(*installer.split(), source.format(**sources), env=environment | {"PIPX_DEFAULT_PYTHON": str(NEW_PYTHON)})
    assert_pt_works(tmp_path, EXTRAS if "[all]" in source else set())
    (page,) = tmp_path.glob("man/man1/pt.1" if "pipx" in installer else "uv/process-triage/share/man/man1/pt.1")
    assert f'"pt {VERSION}"' in page.read_text()


@pytest.mark.parametrize("source", [FROM_WHEEL, FROM_GIT])
@pytest.mark.parametrize("installer", [f"pipx install --python {NEW_NAME}", "uv tool install --python >=3.11"])
def test_each_installer_where_python3_is_too_old(installer, source, sources, old_system, tmp_path):
    add_the_new_python(old_system, NEW_NAME)
    run(*installer.split(), source.format(**sources), env=old_system)
    assert_pt_works(tmp_path, set())


def test_make_run_where_python3_is_too_old(sources, old_system, tmp_path):
    clone = tmp_path / "clone"
    run("git", "clone", sources["clone"], clone)
    for target in (".venv-run/.installed", ".venv/.installed"):  # the first steps of `make run` and `make test`
        refused = subprocess.run(["make", "-C", clone, target], env=old_system, capture_output=True, text=True)
        assert refused.returncode and "make PYTHON=" in refused.stderr

    add_the_new_python(old_system, NEW_NAME)
    run("make", "-C", clone, ".venv-run/.installed", env=old_system)
    shown = sandbox.run(lambda: run("make", "--silent", "-C", clone, "run"), root=True, keep=[tmp_path])
    assert len(shown.splitlines()) == 1
