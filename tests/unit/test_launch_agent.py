"""The launchd agent's file: what setup refuses to read or write."""

import plistlib

import pytest

from process_triage.model.errors import TriageError
from process_triage.store.receipts import Receipts
from process_triage.workflow.setup import catalog, edits


def work_out(home, pt="/opt/pt", undo=False):
    ours = catalog.Installation(pt, {}, {"HOME": str(home)})
    return edits.work_out([catalog.launch_agent(ours)], pt, Receipts(), undo=undo)


@pytest.mark.parametrize("undo", [False, True])
@pytest.mark.parametrize(
    "data",
    [
        b"<plist><dict>",
        b"{}",
        b"<plist><date>soon</date></plist>",
        b"<plist><key>a</key></plist>",
        plistlib.dumps([]),
        plistlib.dumps({"Label": "someone.else"}),
        plistlib.dumps({"Label": catalog.AGENT_LABEL}, fmt=plistlib.FMT_BINARY),
    ],
)
def test_a_broken_file_or_another_job_is_refused(tmp_path, data, undo):
    path = tmp_path / f"Library/LaunchAgents/{catalog.AGENT_LABEL}.plist"
    path.parent.mkdir(parents=True)
    path.write_bytes(data)
    with pytest.raises(TriageError, match=f"Cannot use {path}"):
        work_out(tmp_path, undo=undo)


@pytest.mark.parametrize("pt", ["/a\x1bb/pt", "/a\rb/pt", "/a\tb/pt", "/a\uffffb/pt"])
def test_a_path_that_a_property_list_cannot_hold_is_refused(tmp_path, pt):
    with pytest.raises(TriageError, match="control character"):
        work_out(tmp_path, pt)
