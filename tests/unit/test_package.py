import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import process_triage
from process_triage.model.version import VERSION
from tests.support.sandbox import CHECKOUT


def test_importing_the_package_loads_nothing_else():
    source = process_triage.__path__[0].removesuffix("process_triage")
    code = "import sys; sys.path.append(sys.argv[1]); had = set(sys.modules); import process_triage; "
    code += "print(*set(sys.modules) - had)"
    loaded = subprocess.run([sys.executable, "-ISc", code, source], capture_output=True, text=True, check=True)
    assert loaded.stdout.split() == ["process_triage"]


def test_every_public_name_resolves_and_is_listed():
    assert all(getattr(process_triage, name) for name in process_triage.__all__)
    assert set(process_triage.__all__) <= set(dir(process_triage))
    assert process_triage.__version__ == VERSION
    assert process_triage.TOOL_DESCRIPTOR["name"] == process_triage.local_process_introspect.__name__


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5, as in Debian 12, matches those wrongly or crashes. An atomic group does the same job."""
    sources = (path for path in Path(process_triage.__path__[0]).rglob("*") if path.suffix in (".py", ".json"))
    assert [path.name for path in sources if re.search(r"(?<!\\)\)(?:[?*+]|\{[\d,]+\})\+", path.read_text())] == []


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="aply"):
        _ = process_triage.aply


def test_no_module_has_a_public_name():
    """Importing it would put the module in that name's place."""
    assert {module.name for module in pkgutil.iter_modules(process_triage.__path__)}.isdisjoint(process_triage.__all__)


@pytest.mark.parametrize("name", ["deploy/Dockerfile", "deploy/kubernetes/daemonset.yaml", "docs/unattended.md"])
def test_the_image_is_tagged_with_this_version(name):
    assert set(re.findall(r"process-triage:([\d.]+)", (CHECKOUT / name).read_text())) == {VERSION}
