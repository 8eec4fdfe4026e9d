"""The commands that follow the table. None reaches a family that the table did not show."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from process_triage.judge.selection import holds_roots_process, is_zombie, rows_named, was_started_by
from process_triage.model.candidate import Candidate
from process_triage.model.replies import Plan
from process_triage.model.settings import Action
from process_triage.options import Selection, selection_flags
from process_triage.render.page import Page

MOST_KILL_COMMANDS = 3
MOST_PIDS = 8
Step = tuple[str, str]  # a command and its comment


def next_commands(plan: Plan, page: Page) -> str:
    steps, flags = [], selection_flags(plan.selection)
    if kills := plan.summary.kill_recommended:
        families = "family" if kills == 1 else f"{kills} families"
        steps.append((shlex.join(("pt", "clean", *flags)), f"end the {families} marked kill"))
    reviews = [candidate for candidate in plan.candidates if candidate.recommended_action == "review"]
    if not plan.selection.include_root and any(map(_waits_only_for_root_flag, reviews)):
        steps.append((shlex.join(("pt", "clean", *flags, "--include-root")), "also end the leaks that root owns"))
    if reviews:
        steps.append((f"pt why {reviews[0].pid}", "see why it is marked review"))
    groups = _groups([row for row in reviews if not _waits_only_for_root_flag(row)], plan)
    steps += [_kill_step(group, plan, page) for group in groups[:MOST_KILL_COMMANDS]]
    if len(groups) > MOST_KILL_COMMANDS:
        steps.append((shlex.join(("pt", "tui", *flags)), "review the rest"))
    return page.next_steps(steps)


def _waits_only_for_root_flag(review: Candidate) -> bool:
    """Every other protection makes a family `spare`, so a protected `review` is protected only as root's."""
    return review.protected is not None and bool(review.evidence.grounds) and not review.evidence.vetoes


def _is_leftover(row: Candidate) -> bool:
    """Whether a command that is offered for other rows may take this one along."""
    has_keeper = row.evidence.owner == "present" or (row.started_by and row.started_by.state == "running")
    return row.recommended_action == "kill" or (row.offered_action == "kill" and not has_keeper)


def _killable(plan: Plan, names: Sequence[str]) -> list[Candidate]:
    return [row for row in rows_named(plan.candidates, names) if not is_zombie(row)]


def _groups(reviews: Sequence[Candidate], plan: Plan) -> list[list[Candidate]]:
    """The rows that one command can end, most first: by launcher, or else by program."""
    still_at_work = {row.started_by.name for row in _killable(plan, ()) if row.started_by and not _is_leftover(row)}
    groups: dict[tuple[str | None, ...], list[Candidate]] = defaultdict(list)
    for row in reviews:
        launcher = row.started_by if _is_leftover(row) else None
        if launcher and launcher.name not in still_at_work:
            groups["launcher", launcher.name].append(row)
        elif launcher and launcher.id:
            groups["session", launcher.id].append(row)
        else:
            groups["program", row.cmd_short, row.offered_action].append(row)
    return sorted(groups.values(), key=lambda rows: (-len(rows), -sum(row.blast_radius.memory_mb or 0 for row in rows)))


def _kill_step(group: Sequence[Candidate], plan: Plan, page: Page) -> Step:
    action, wanted = group[0].offered_action, {row.pid for row in group}
    shows_all = len(plan.candidates) == plan.summary.candidates_found  # a stored plan may be shown through a filter
    can_be_bounded = shows_all and (plan.session_id is not None or not _is_capped(plan.selection))
    for names, launcher in _ways_to_name(group, plan.selection, page) if action == "kill" and can_be_bounded else ():
        reached = [row for row in _killable(plan, names) if not launcher or was_started_by(row, launcher)]
        if wanted <= {row.pid for row in reached} and all(row.pid in wanted or _is_leftover(row) for row in reached):
            words = ("pt", "kill", *names, *_bounding_flags(plan, launcher, reached))
            return shlex.join(words), _comment(len(reached), action)
    pids = [str(row.pid) for row in group[:MOST_PIDS]]
    flag = () if action == "kill" else ("--action", action)
    return shlex.join(("pt", "kill", *pids, *flag)), _comment(len(pids), action)


def _ways_to_name(
    group: Sequence[Candidate], selection: Selection, page: Page
) -> Iterator[tuple[list[str], str | None]]:
    """Each is the NAME arguments and the value of `--started-by`. The most convenient comes first."""
    first = group[0]
    if first.started_by and _is_leftover(first):
        for label in (selection.started_by or first.started_by.name, first.started_by.id):
            if label and _survives_typing(label, page):
                yield [], label
    name = first.cmd_short
    is_other_syntax = name.startswith(("-", ":")) or name.isdigit() or "*" in name or "?" in name
    if _survives_typing(name, page) and not is_other_syntax:
        yield [name], selection.started_by


def _survives_typing(text: str, page: Page) -> bool:
    """Whether it is shown as it is, and read back as it is shown."""
    return bool(text) and replace(page, is_markdown=False).safe(text.strip()) == text


def _is_capped(selection: Selection) -> bool:
    """A cap or a goal would choose other rows for a narrower command, so only the stored plan can bound that."""
    return selection.goal is not None or selection.max_candidates is not None


def _bounding_flags(plan: Plan, launcher: str | None, reached: Sequence[Candidate]) -> list[str]:
    selection = plan.selection
    include_root = selection.include_root or any(map(holds_roots_process, reached))
    if plan.session_id and _is_capped(selection):
        narrowing = Selection(started_by=launcher, include_root=include_root)
        return [*selection_flags(narrowing), "--session", plan.session_id]
    return selection_flags(replace(selection, started_by=launcher, include_root=include_root))


def _comment(families: int, action: Action) -> str:
    if action != "kill":
        return "asks first"
    return f"end {'it' if families == 1 else f'{families} families'}; asks first"
