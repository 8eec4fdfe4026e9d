"""Builds the guest's disk, a Debian 12 with pt's dependencies, and keeps it until its recipe changes."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from tests.support.sandbox import CHECKOUT

CACHE = Path(os.environ.get("PT_MACHINE_CACHE") or CHECKOUT / ".machine_cache").resolve()
FURNISH = Path(__file__).with_name("furnish.sh")
SUITE = "bookworm"
PACKAGES = """
    linux-image-cloud-amd64 systemd-sysv udev dbus-user-session libpam-systemd openssh-server sudo
    docker.io podman runsc apparmor iptables uidmap slirp4netns fuse-overlayfs busybox-static
    python3-venv fuse3 curl tmux procps iproute2 util-linux
"""
PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
DEPENDENCIES = PYPROJECT["project"]["dependencies"]
BUILD_DEPENDENCIES = PYPROJECT["build-system"]["requires"]


def run(*command):
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, umask=0o022)


def built():
    """The folder that holds `disk`, `vmlinuz`, `initrd.img` and the ssh `key`."""
    recipe = repr((Path(__file__).read_text(), FURNISH.read_text(), DEPENDENCIES, BUILD_DEPENDENCIES))
    image = CACHE / hashlib.sha256(recipe.encode()).hexdigest()[:12]
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            if os.geteuid() != 0:
                raise PermissionError("Building the guest's disk needs root.")
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                _build(Path(scratch, "root"), Path(scratch, "image"))
                for outdated in CACHE.glob("[0-9a-f]" * 12):
                    shutil.rmtree(outdated)
                Path(scratch, "image").rename(image)
    return image


def _build(root, image):
    # Packages' install scripts get no sight of this machine's processes, and their mounts end with them.
    apart = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    packages = "--include=" + ",".join(PACKAGES.split())
    run(*apart, "mmdebstrap", "--variant=minbase", "--architectures=amd64", packages, SUITE, root, *_apt_sources())
    for_guest = ["--only-binary=:all:", "--python-version=3.11"]
    for_guest += ["--platform=manylinux2014_x86_64", "--platform=manylinux_2_28_x86_64"]
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    run(*pip, "download", *for_guest, "--dest", root / "opt/wheels", *DEPENDENCIES, *BUILD_DEPENDENCIES)
    clean = ["env", "-i", "PATH=/usr/sbin:/usr/bin"]
    run(*apart, *clean, "chroot", root, "sh", "-c", FURNISH.read_text(), FURNISH.name, *DEPENDENCIES)
    image.mkdir()
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "tests", "-f", image / "key")
    shutil.copy(image / "key.pub", root / "etc/ssh/key.pub")
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(root / name, image / name)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, image / "disk", "6G")


def _apt_sources():
    """This machine's own sources, if it is a Debian 12 too. With none, mmdebstrap uses Debian's."""
    apt = Path("/etc/apt")
    files = [*apt.glob("sources.list"), *apt.glob("sources.list.d/*.list"), *apt.glob("sources.list.d/*.sources")]
    return [file for file in files if SUITE in file.read_text().split()]
