#!/usr/bin/env python3
"""An assistant that plans, shows its reasoning, previews, asks, and only then acts.

    ./assistant.py [SELECTION FLAGS]

It drives `pt agent` through JSON alone, as an agent in any language would.
"""

import json
import subprocess
import sys
from typing import Any

Json = dict[str, Any]
ERR_PARTIAL, ERR_BLOCKED = 3, 4


def pt(*arguments: str) -> tuple[int, Json]:
    """Exits 0 to 4 come with a full reply. With any other, pt has said why on standard error."""
    done = subprocess.run(["pt", "agent", *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if not 0 <= done.returncode <= ERR_BLOCKED:
        sys.exit(done.returncode)
    return done.returncode, json.loads(done.stdout)


def say(line: str) -> None:
    """A process chooses its own name, so control characters must not reach the terminal."""
    print("".join(character if character.isprintable() else "?" for character in line))


def weight(term: Json) -> float:
    """How much more likely this evidence is for an abandoned process than for a useful one, as a logarithm."""
    return float(term["log_likelihood"]["abandoned"] - term["log_likelihood"]["useful"])


def show_reasoning(candidate: Json) -> None:
    say(f"PID {candidate['pid']} {candidate['cmd_short']}: {candidate['action_rationale']}")
    derivation = candidate["derivation"]
    say(f"  P(abandoned) went from {derivation['prior']['abandoned']:.3f} to {candidate['posterior']['abandoned']:.3f}")
    for term in sorted(derivation["terms"], key=lambda term: -abs(weight(term)))[:3]:
        say(f"  {weight(term):+.1f} {term['evidence']}")


def show_problems(reply: Json) -> None:
    for result in reply["results"]:
        if error := result["error"]:
            what = f"Refused by {result['gate']}" if result["gate"] else "Failed"
            say(f"{what}: PID {result['target']['pid']}: {error['message']} {error['recovery_action']}")


def agreed(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def main(selection: list[str]) -> int:
    _, plan = pt("plan", "--include-prose", *selection)
    say(plan["prose_summary"]["executive"])
    session, pids = plan["session_id"], plan["recommended"]["preselected_pids"]
    if not pids:
        return 0

    _, explanation = pt("explain", "--session", session, "--pids", ",".join(map(str, pids)), "--galaxy-brain")
    for candidate in explanation["candidates"]:
        show_reasoning(candidate)

    status, preview = pt("apply", "--session", session, "--recommended", "--dry-run")
    show_problems(preview)
    allowed = [action["target"] for action in preview["actions"]]
    if not allowed:
        say("There is nothing that pt would end now.")
        return status
    if not agreed(f"End PID {', '.join(str(target['pid']) for target in allowed)}?"):
        say("Nothing was touched.")
        return 0

    # The answer covers these start ids and no others. --min-posterior makes pt check their probability again.
    targets = ",".join(target["start_id"] for target in allowed)
    status, applied = pt("apply", "--session", session, "--targets", targets, "--min-posterior", "0.95", "--yes")
    show_problems(applied)  # the machine may have changed while the question was open
    verify_status, verified = pt("verify", "--session", session)
    for action in verified["action_outcomes"]:
        say(f"PID {action['target']['pid']}: {action['outcome']}")
    return verify_status or (status if status in (ERR_PARTIAL, ERR_BLOCKED) else 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
