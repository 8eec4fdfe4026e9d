"""Makes a virtual environment and installs the checkout into it: make_venv.py FOLDER REQUIREMENT."""

import importlib.util
import subprocess
import sys
import venv


def main(folder: str, requirement: str) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is the one place an older Python can reach
        sys.exit("pt needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")
    # Debian and Ubuntu ship Python without ensurepip; a system pip can install into the environment instead.
    bundles_pip = importlib.util.find_spec("ensurepip") is not None
    if not bundles_pip and importlib.util.find_spec("pip") is None:
        sys.exit("This Python has neither ensurepip nor pip. On Debian or Ubuntu: sudo apt install python3-venv")
    print(f"Setting up {folder} ...", file=sys.stderr)
    venv.create(folder, with_pip=bundles_pip, symlinks=True)
    python = f"{folder}/bin/python"
    pip = [python, "-m", "pip"] if bundles_pip else [sys.executable, "-m", "pip", "--python", python]
    return subprocess.call([*pip, "install", "--quiet", "--disable-pip-version-check", "--editable", requirement])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
