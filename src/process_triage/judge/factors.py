"""The observations that the posterior is computed from. No ground, veto or verdict is among them.

Facts that come together form one factor, and each factor's likelihood is counted given the one before it.
"""

from process_triage.judge.families import Plumbing
from process_triage.judge.profile import Profile
from process_triage.judge.signs import SignKind

OUTPUTS = ("output_dead", "output_discarded", "output_kept")
DOINGS = ("computing", "waiting_forever", "waiting")
# `ties` is the first of these that shows.
TIES: dict[str, tuple[SignKind, ...]] = {
    "in_use": ("client", "line", "visit", "possible_visit"),
    "unexplained": ("unknown", "hidden"),
    "reserved": ("unsaved_work", "kept", "second_hand", "held_for_others"),
    "detached": ("detached",),
    "producing": ("connection", "growing_file", "file", "growing_log", "own_log", "log", "writing", "cpu"),
    "serving": ("listener", "watch", "lock", "pid_file"),
}
AT_WORK = (*TIES["producing"], *TIES["serving"])
TOOL_HABITS: tuple[SignKind, ...] = ("growing_log", "own_log", "log", "writing", "cpu", *TIES["serving"])
# What a known kind of program does whether or not it is wanted is part of `work`, and no tie.
KNOWN_WORK: dict[str, tuple[SignKind, ...]] = {
    "declared_over": (),
    "spinning_on_dead_end": ("cpu", "writing"),
    "filter_unread": ("log", "writing", "cpu", "watch", "pid_file"),
    "server_without_client": ("connection", "file", *TOOL_HABITS),
    "server_with_client": AT_WORK,
    "task_of_ended_launcher": ("own_log", "log", "listener", "watch", "lock"),
    **dict.fromkeys(
        ("tool_in_deleted_folder", "tool_of_ended_launcher", "tool_of_living_launcher", "tool"), TOOL_HABITS
    ),
}
OTHER_WORK = (
    *("dormant", "of_ended_launcher", "of_living_launcher", "one_of_many_copies", "unreachable"),
    *(f"{doing}_{output}" for doing in DOINGS for output in OUTPUTS),
)
FACTOR_VALUES = {
    "state": ("alive", "misbehaving", "zombie"),
    "owner": ("gone", "present"),
    "work": (*KNOWN_WORK, *OTHER_WORK),
    "ties": (*TIES, "none"),
}


def factors_of(seen: Profile, *, misbehaves: bool, is_in_a_pile: bool) -> dict[str, str]:
    """It stops at the first one that is unknown, or that leaves nothing more to tell."""
    view, family = seen.view, seen.family
    if view.table[family.top].is_zombie:
        return {"state": "zombie"}
    if seen.origin.claim.due:  # an owner that has given it up counts as gone
        return {"state": "alive", "owner": "gone", "work": "declared_over"}
    work = _work(seen, is_in_a_pile) if family.owner == "gone" and view.can_see(family.top) else None
    if misbehaves and work not in KNOWN_WORK and work != "waiting_forever_output_dead":
        return {"state": "misbehaving"}
    factors = {"state": "alive", "owner": family.owner, "work": work}
    if work and work not in ("declared_over", "dormant"):
        shown = {sign.kind for sign in seen.signs} - _habits(seen, work)
        is_blind = view.hides("pipes")  # so gaps are the rule and tell nothing, and "none" cannot be known
        shown -= {"hidden", "possible_visit"} if is_blind else set()
        ties = (name for name, kinds in TIES.items() if shown.intersection(kinds))
        factors["ties"] = next(ties, None if is_blind else "none")
    return {name: value for name, value in factors.items() if value}


def _habits(seen: Profile, work: str) -> set[SignKind]:
    habits, roles = set(KNOWN_WORK.get(work, ())), {seen.view.program(pid).role for pid in seen.makeup.principals}
    if work == "task_of_ended_launcher" and not seen.makeup.is_task:
        return habits | {"growing_log"}
    if work != "server_without_client":
        return habits
    if roles.isdisjoint(("stdio_server", "agent")):
        return habits | {"growing_file"}
    return habits - ({"listener", "connection", "cpu"} if "agent" in roles else {"listener"})


def _work(seen: Profile, is_in_a_pile: bool) -> str:
    """What kind of program it is, together with the state of whatever that kind depends on."""
    makeup, origin = seen.makeup, seen.origin
    is_tool = bool(makeup.tools) or seen.is_test_server
    facts = {
        "declared_over": origin.declared_over and not seen.shows("client", "unsaved_work", "kept"),
        "waiting_forever_output_dead": seen.output_is_dead and seen.waits_forever and not seen.shows(*AT_WORK),
        "filter_unread": seen.filters_have_no_reader,
        "server_without_client": makeup.servers_have_no_client or seen.is_starved_pool or seen.is_idle_shim,
        "tool_of_ended_launcher": makeup.tools and origin.has_ended,
        "spinning_on_dead_end": seen.spinners,
        "task_of_ended_launcher": origin.has_ended and seen.is_managed,
        "tool_of_living_launcher": is_tool and origin.chain and not origin.has_ended,
        "tool_in_deleted_folder": is_tool and makeup.project_is_gone,
        "tool": is_tool,
        "dormant": seen.is_dormant and not seen.signs,
        "server_with_client": makeup.serves_one_client,
        "unreachable": seen.is_unreachable,
        "of_ended_launcher": origin.has_ended,
        "of_living_launcher": origin.chain,
        "one_of_many_copies": is_in_a_pile,
    }
    return next((name for name, holds in facts.items() if holds), None) or _doing_and_output(seen)


def _doing_and_output(seen: Profile) -> str:
    doing = "computing" if seen.shows("cpu") else "waiting_forever" if seen.waits_forever else "waiting"
    output = Plumbing(seen.view, seen.family).final_output(seen.family.top)
    is_discarded = output is None or output.kind == "null"
    return f"{doing}_output_{'dead' if seen.output_is_dead else 'discarded' if is_discarded else 'kept'}"
