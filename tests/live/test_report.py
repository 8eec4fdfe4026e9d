"""`pt report` on real sessions, and its page in a real browser."""

import os
import stat
import sys
from pathlib import Path

import pytest

from tests.support import browser, cli
from tests.support.processes import HANG, leak, orphan, python
from tests.support.warm_cli import apply, plan, pt

pytestmark = pytest.mark.live

HOSTILE = "<script>console.error(1)</script><img/src=x/onerror=alert(1)>"


def cleaned_session():
    """A session that killed one leak and was refused another."""
    killed = leak(command=python(HANG, HOSTILE, "--password=hunter2", "W" * 600))
    Path("<b>job.py").write_text(f"import signal; {HANG}")
    refused = leak(command=[sys.executable, "-u", "<b>job.py"])
    planned = plan()
    pt("keep", refused, expect=0)
    apply(planned, "--recommended", expect=4)
    pt("agent", "verify", "--session", planned["session_id"], "--settle", "0", expect=0)
    return planned["session_id"], killed, refused


@pytest.mark.needs("chromium")
def test_the_page_in_a_browser():
    session_id, killed, refused = cleaned_session()
    path = Path(pt("agent", "report", "--session", session_id, "--out", "report.html", expect=0)["path"])
    with browser.chromium() as page:
        page.open(path)
        text = page.evaluate("document.body.innerText")
        assert HOSTILE in text and "<b>job.py" in text and session_id in text
        assert "hunter2" not in path.read_text()
        assert page.evaluate("document.querySelectorAll('script, img, main b, [src], [href]:not(a, link)').length") == 0
        rows = page.evaluate("[...actions.tBodies[0].rows].map(row => [...row.cells].map(cell => cell.innerText))")
        assert {int(row[0]): row[3] for row in rows} == {killed: "gone", refused: "refused"}
        assert "Reasons to kill" in page.evaluate(f"document.getElementById('pid-{killed}').innerText")
        assert "TERM" in page.evaluate("timeline.innerText")
        bars = page.evaluate("[...document.querySelectorAll('rect')].map(bar => bar.getBoundingClientRect().width)")
        assert len(bars) == 2 and bars[0] >= bars[1] > 0

        backgrounds = []
        for scheme, media in (("light", "screen"), ("dark", "screen"), ("dark", "print")):
            page.emulate(scheme=scheme, media=media)
            backgrounds.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert backgrounds[0] == backgrounds[2] == "rgb(255, 255, 255)" != backgrounds[1]
        for width in (360, 1000):
            page.emulate(width)
            assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.pdf().startswith(b"%PDF")
        assert page.complaints() == []
        assert page.requests() == [path.as_uri()]

        # The same checks do fail on a page that deserves it.
        path.with_name("bad.html").write_text("<script>console.error(1)</script><img src=missing.png>")
        page.open(path.with_name("bad.html"))
        assert page.complaints() and len(page.requests()) > 1


def test_a_bundle_gives_the_same_report_without_a_state_folder():
    session_id, _, _ = cleaned_session()
    pt("export", "--session", session_id, "--out", "bundle.tar.gz", expect=0)
    reply = pt("agent", "report", "--session", session_id, expect=0)
    pt("report", "--bundle", "bundle.tar.gz", "--out", "copy.html", expect=0, env={"PT_DATA_DIR": "/tmp/unused"})
    assert (reply["format"], reply["candidates"], reply["actions"]) == ("html", 2, 2)
    assert Path("copy.html").read_bytes() == Path(f"{session_id}.html").read_bytes()
    assert stat.S_IMODE(os.stat("copy.html").st_mode) == 0o600
    assert not os.path.exists("/tmp/unused")


def test_markdown_goes_to_standard_output_or_to_a_file():
    leak()
    session = ("--session", plan()["session_id"])
    markdown = pt("report", *session, "--format", "md", expect=0).stdout
    assert markdown.startswith("# Process triage on ")
    assert pt("--format", "md", "report", *session, expect=0).stdout == markdown
    for flags in (("--out", "a.md"), ("--out", "b.txt", "--format", "MD")):
        reply = pt("agent", "report", *session, *flags, expect=0)
        assert reply["format"] == "md" and Path(reply["path"]).read_text() == markdown
    assert pt("report", *session, "--out", "-", expect=0).stdout.startswith("<!DOCTYPE html>")
    assert pt("report", *session, "--out", "c.html", "--format", "json", expect=0)["format"] == "html"


def test_without_a_session_it_takes_the_newest_or_plans():
    assert "No family was listed" in pt("report", "--format", "md", expect=0).stdout
    orphan(["sleep", "600"])
    newest = plan()["session_id"]
    unjudged = pt("agent", "snapshot", "--sample", "0.1")["session_id"]
    assert pt("report", expect=0).stdout == f"Wrote {os.getcwd()}/{newest}.html (1 family, 0 actions)\n"
    fresh = pt("report", *cli.QUICK, "--format", "json", expect=0)
    assert fresh["session_id"] not in (newest, unjudged) and fresh["candidates"] == 1
    assert "no plan yet" in pt("report", "--session", unjudged, "--out", "-", expect=0).stdout


def test_bad_input_gets_a_clear_error_and_no_file():
    session = ("--session", plan()["session_id"])
    Path("junk").write_text("junk")
    for flags, code in (
        ((), 10),
        ((*session, "--bundle", "junk"), 10),
        ((*session, "--min-age", "0"), 10),
        ((*session, "--out", ""), 10),
        (("--session", "pt-20260301-091500-ab12"), 15),
        (("--session", "pt-20260301-091500-ab12", "--format", "md", "--out", "report.md"), 15),
        ((*session, "--out", "missing/report.html"), 21),
        ((*session, "--out", "."), 21),
    ):
        assert pt("agent", "report", *flags, expect=code)["error"]["recovery_action"]
    assert pt("agent", "report", "--bundle", "junk").code >= 10
    assert [path.name for path in Path().glob("[!.]*")] == ["junk"]
