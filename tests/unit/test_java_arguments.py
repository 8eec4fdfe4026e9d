"""Java reads more of its command line from each `@file`, which pt does not see."""

import pytest
from msgspec.structs import replace

from process_triage.judge.programs import catalog_of
from process_triage.judge.protection import protection_of
from process_triage.judge.selection import names_match
from process_triage.model.snapshot import Identity
from process_triage.store import model_data
from tests.zoo.recordings import RecordedScene

GRADLE_WORKER = "worker.org.gradle.process.internal.worker.GradleWorkerMain"


@pytest.mark.parametrize(
    ("arguments", "script", "label", "role"),
    [
        (f"-Dx=1 @/tmp/classpath.txt -Xmx512m {GRADLE_WORKER} Executor", GRADLE_WORKER, None, "worker"),
        ("@options @classes com.acme.Billing @input", "com.acme.Billing", "java com.acme.Billing", None),
        ("@options Billing", "Billing", "Billing", None),
        ("@options -jar /srv/shop.jar", "/srv/shop.jar", "java shop.jar", None),
        ("@options --module-path mods -m shop/acme.Main", "shop/acme.Main", "java acme.Main", None),
        ("-cp @classes billing", "billing", "billing", None),
        # The file names the main class, and the other words are that program's own.
        ("@/srv/args.txt", None, "java @args.txt", None),
        ("@args.txt jdtls --port 8080", None, "java @args.txt", None),
        ("@args.txt /tmp/surefirebooter1.jar", None, "java @args.txt", None),
        ("@/srv/mcp-server-notes", None, "java @mcp-server-notes", None),
    ],
)
def test_an_argument_file_is_not_the_program(arguments, script, label, role):
    identity = Identity(argv=("java", *arguments.split()), exe="/usr/bin/java")
    program = catalog_of(model_data.builtin_signatures()).identify("java", identity)
    assert (program.script, program.role) == (script, role)
    assert label in (None, program.label)
    assert names_match(program.names, ["args.txt"]) == ("args.txt" in arguments)


@pytest.mark.parametrize(
    ("arguments", "patterns", "is_protected"),
    [
        ("@args.txt", ("Billing",), True),
        ("@args.txt", (), False),
        ("@args.txt acme.Billing", ("Billing",), True),
        ("@args.txt acme.Shop", ("Billing",), False),
        ("@args.txt acme.Shop", ("args.txt",), True),
    ],
)
def test_a_main_class_that_is_out_of_sight_may_be_a_protected_one(arguments, patterns, is_protected):
    scene = RecordedScene("waiting_for_a_signal_that_means_nothing")
    scene.change_identity(scene.top.pid, argv=("java", *arguments.split()))
    scene.policy = replace(scene.policy, protected_patterns=patterns)
    assert bool(protection_of(scene.view(), [scene.top.pid], include_root=True)) == is_protected
