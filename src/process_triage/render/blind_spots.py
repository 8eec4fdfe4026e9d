"""What a scan could not see. Finding nothing there says nothing about the machine."""

from process_triage.model.replies import Plan, Summary

SANDBOX = "pt runs in a container or sandbox, and cannot see the processes outside it."
SANDBOX_REMEDY = "To check the whole machine, run pt outside."
HIDDEN_USERS = "Other users' processes are hidden from pt, by the hidepid option of /proc."
HIDDEN_USERS_REMEDY = "To check them too, run pt as root."


def blind_spots(summary: Summary) -> tuple[str, ...]:
    """A note for each, with its remedy."""
    notes = {
        f"{SANDBOX} {SANDBOX_REMEDY}": summary.sandboxed,
        f"{HIDDEN_USERS} {HIDDEN_USERS_REMEDY}": summary.other_users_hidden,
    }
    return tuple(note for note, holds in notes.items() if holds)


def caveats(plan: Plan) -> tuple[str, ...]:
    """The blind spots of a plan that would otherwise pass for a clean machine."""
    return () if plan.summary.kill_recommended or plan.summary.review_recommended else blind_spots(plan.summary)


def scope(summary: Summary) -> str:
    """The same in a few words. Empty when the whole machine was in view."""
    limits = {"this sandbox": summary.sandboxed, "this user": summary.other_users_hidden}
    held = " and ".join(limit for limit, holds in limits.items() if holds)
    return held and f"{held} only"
