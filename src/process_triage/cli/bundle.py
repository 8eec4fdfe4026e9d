"""`pt export` and `pt bundle`."""

import click

from process_triage.cli.options import command, examples, open_context, session_option
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.cli.tree import Group


@command("pt export --session SESSION --out session.tar.gz")
@session_option("The session to export.", required=True)
@click.option("--out", "-o", type=click.Path(readable=False), metavar="FILE", required=True, help="Where to write it.")
def export(session_id: str, out: str) -> None:
    """Write a session to one redacted file, with checksums.

    It holds the snapshot, plan, results, verification and events. The reply says whether it holds host or user names.
    """
    from process_triage.workflow import bundle

    with open_context() as context, progress("Packing"):
        reply = bundle.export(context, session_id, out)
    emit(reply)


@command("pt bundle inspect session.tar.gz")
@click.argument("file", type=click.Path(readable=False))
def inspect(file: str) -> None:
    """Check a bundle's checksums, and summarise it. Writes no file."""
    from process_triage.workflow import bundle

    with progress("Checking"):
        reply = bundle.inspect(file)
    emit(reply)


bundle = Group(
    "bundle",
    commands={"create": export, "inspect": inspect},
    help="Make or check a session's bundle.",
    epilog=examples("pt bundle create --session SESSION --out session.tar.gz", "pt bundle inspect session.tar.gz"),
)
