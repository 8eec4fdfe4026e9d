"""The image of deploy/Dockerfile, run under Docker as deploy/kubernetes/daemonset.yaml asks a node to run it."""

import shlex

import pytest
import yaml

from tests.machine.scene import metric
from tests.support.sandbox import CHECKOUT

POD = yaml.safe_load((CHECKOUT / "deploy/kubernetes/daemonset.yaml").read_text())["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
# A ConfigMap that is optional and absent is an empty folder.
FOLDERS = {each["name"]: each.get("hostPath", {"path": "/run/no-config"})["path"] for each in POD["volumes"]}


@pytest.fixture(scope="module")
def image(guest):
    guest.put(["deploy", "src", "pyproject.toml", "README.md"], "/opt/image")
    build = f"""
        sh /opt/scenes/python-base.sh
        cd /opt/image
        docker build --network none --build-arg BASE=localhost/python -f deploy/Dockerfile -t {CONTAINER["image"]} .
        rm -r /opt/image
    """
    guest.sh(build, timeout_s=1200)
    return CONTAINER["image"]


def docker_flags():
    security = dict(CONTAINER["securityContext"])
    capabilities = security.pop("capabilities")
    flags = [
        *["--pid=host"] * POD["hostPID"],
        *["--network=host"] * POD["hostNetwork"],
        f"--user={security.pop('runAsUser')}",
        *["--read-only"] * security.pop("readOnlyRootFilesystem"),
        *["--security-opt=no-new-privileges"] * (not security.pop("allowPrivilegeEscalation")),
        *["--security-opt=apparmor=unconfined"] * (security.pop("appArmorProfile")["type"] == "Unconfined"),
        *(f"--cap-drop={name}" for name in capabilities["drop"]),
        *(f"--cap-add={name}" for name in capabilities["add"]),
        f"--memory={CONTAINER['resources']['limits']['memory'].removesuffix('i')}",
    ]
    assert not security, "a setting that this test does not pass on to Docker"
    for mount in CONTAINER["volumeMounts"]:
        flags.append(
            f"--volume={FOLDERS[mount['name']]}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"
        )
    return flags


def test_the_image_reports_a_leak_on_the_node_and_with_apply_ends_it(guest, scene, image):
    leak = scene.leak()
    aged = f"--volume={scene.age_everything(3600)}:/proc/uptime:ro"
    metrics_file = f"{FOLDERS['metrics']}/pt.prom"
    scene.afterwards(f"docker rm --force pt; rm -r {' '.join(FOLDERS.values())}")

    def start(*more):
        guest.sh(
            shlex.join(["docker", "run", "-d", "--name=pt", *docker_flags(), aged, image, *CONTAINER["args"], *more])
        )

    def stop():
        assert guest.sh("docker stop --time 60 pt >/dev/null; docker wait pt").stdout == "0\n"
        log = guest.sh("docker logs pt 2>&1; docker rm pt >/dev/null").stdout
        return [line.split()[1:3] for line in log.splitlines()]

    start()
    guest.until("docker logs pt 2>&1 | grep .")
    metrics = guest.until(f"cat {metrics_file}", user="guest")
    assert stop() == [["new", str(leak)]]
    assert metric(metrics, "pt_last_run_success") == metric(metrics, "pt_candidates", action="kill") == 1
    assert metric(metrics, "pt_processes_unreadable") == 0
    assert scene.living(leak) == [leak]

    start("--apply", "--interval", "1s")
    guest.until(f"grep '^pt_kills_total 1' {metrics_file}")
    guest.until("docker logs pt 2>&1 | grep killed")
    assert ["killed", str(leak)] in stop()
    assert scene.living(leak) == []
