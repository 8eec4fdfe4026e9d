#!/usr/bin/env python3
"""Ends near-certain, low-risk leaks on a shared node, root's included. Run it as root, from a timer.

It uses the Python API, and exits with pt's codes: 0 when done, 4 when a gate refused, 3 when an action failed.
"""

import argparse
import os
import sys

import process_triage
from process_triage import Candidate, ExitCode, TriageError

MIN_POSTERIOR = 0.98


def is_safe_to_end(candidate: Candidate) -> bool:
    return (
        candidate.recommended_action == "kill"
        and candidate.posterior.abandoned > MIN_POSTERIOR
        and candidate.blast_radius.risk_level in ("none", "low")
    )


def clean(min_age: str, max_kills: int, max_total: str) -> ExitCode:
    plan = process_triage.plan(min_age=min_age, include_root=True)
    chosen = [candidate.start_id for candidate in plan.candidates if is_safe_to_end(candidate)]
    print(f"{plan.session_id}: {len(chosen)} of {len(plan.candidates)} candidates are safe to end.")
    if not chosen:
        return ExitCode.OK_CLEAN

    # Pass the same limits to apply, which checks each target again just before the signal.
    applied = process_triage.apply(
        session=plan,
        recommended=True,
        only_targets=chosen,
        min_posterior=MIN_POSTERIOR,
        max_risk="low",
        max_kills=max_kills,
        max_total_blast_radius=max_total,
        yes=True,
    )
    # A refusal is part of the reply, not an exception: the other targets may have been ended.
    for result in applied.results:
        if result.error:
            what = f"Refused by {result.gate}" if result.gate else "Failed"
            print(f"{what}: PID {result.target.pid}: {result.error.message}")
    if applied.exit_code == ExitCode.ERR_INTERRUPTED:
        print(f"Interrupted. Finish with: pt agent apply --session {plan.session_id} --resume", file=sys.stderr)
        return applied.exit_code

    verified = process_triage.verify(plan)
    for action in verified.action_outcomes:
        print(f"PID {action.target.pid}: {action.outcome}")
    print(f"Freed {verified.resource_summary.memory_freed_mb:.0f} MB.")
    return verified.exit_code or (applied.exit_code if applied.error else ExitCode.OK_CLEAN)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--min-age", default="1h")
    parser.add_argument("--max-kills", type=int, default=10)
    parser.add_argument("--max-total", default="16GB", help="the most memory that one run may end")
    options = parser.parse_args()
    if os.geteuid() != 0:
        print("Run this as root: an ordinary user cannot see or end other users' leaks.", file=sys.stderr)
        return ExitCode.ERR_PERMISSION
    try:
        return clean(options.min_age, options.max_kills, options.max_total)
    except TriageError as error:
        print(error, file=sys.stderr)
        return error.problem.exit_code


if __name__ == "__main__":
    sys.exit(main())
