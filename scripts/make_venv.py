"""Makes a virtual environment and installs the checkout into it: make_venv.py FOLDER REQUIREMENT.

A Python as old as 3.6 may start this. It then hands over to a newer one.
"""

import glob
import importlib.util
import os
import re
import subprocess
import sys
import venv

OLDEST_PYTHON = (3, 11)
TOO_OLD = """pt needs Python 3.11 or later. This one is {}.{}, and there is no newer python3.N on PATH.
Install one, as with `uv python install 3.12`, and run make again. Or name one: make PYTHON=/path/to/python3.12 ...
See docs/install.md."""


def newer_python():
    """The first on PATH that starts: pyenv puts a file there even for a version that is not selected."""
    for folder in os.get_exec_path():
        for path in sorted(glob.glob(os.path.join(glob.escape(folder), "python3.*"))):
            if re.fullmatch(r"python3\.\d+", os.path.basename(path)) and is_new_enough(path):
                return path
    return None


def is_new_enough(python):
    question = [python, "-c", f"import sys; sys.exit(sys.version_info < {OLDEST_PYTHON})"]
    return os.access(python, os.X_OK) and subprocess.call(question, stderr=subprocess.DEVNULL) == 0


def main(folder, requirement):
    if sys.version_info < OLDEST_PYTHON:
        python = newer_python() or sys.exit(TOO_OLD.format(*sys.version_info))
        return subprocess.call([python, __file__, folder, requirement])
    # Debian and Ubuntu ship Python without ensurepip; a system pip can install into the environment instead.
    bundles_pip = importlib.util.find_spec("ensurepip") is not None
    if not bundles_pip and importlib.util.find_spec("pip") is None:
        package = f"python3.{sys.version_info[1]}-venv"
        sys.exit(f"{sys.executable} has neither ensurepip nor pip. On Debian or Ubuntu: sudo apt install {package}")
    print(f"Setting up {folder} with {sys.executable} ...", file=sys.stderr)
    venv.create(folder, with_pip=bundles_pip, symlinks=True)
    python = f"{folder}/bin/python"
    pip = [python, "-m", "pip"] if bundles_pip else [sys.executable, "-m", "pip", "--python", python]
    return subprocess.call([*pip, "install", "--quiet", "--disable-pip-version-check", "--editable", requirement])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
