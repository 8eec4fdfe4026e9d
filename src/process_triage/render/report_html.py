"""The report as one HTML page that has no script and asks for nothing."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from process_triage.render.report import Report
from process_triage.render.text import printable


def report_html(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("process_triage.render"),
        autoescape=True,
        finalize=lambda value: printable(str(value)),  # a browser obeys right-to-left marks even in escaped text
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("report.html").render(report=report)
