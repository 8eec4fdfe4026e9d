"""Which orphans may be stages of one pipeline, where the system hides pipes. Ending one stage would end the others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from process_triage.judge.view import View

BORN_TOGETHER_S = 1.0
READS_ITS_INPUT = frozenset(("tee", "cat", "grep", "ugrep", "head", "cut", "tr", "uniq", "sed", "awk", "logger"))


def possible_pipes(view: View, orphans: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Each writer with its reader. A shell starts them one after the other, in one process group."""
    groups = defaultdict(list)
    for pid in sorted(orphans, key=view.seniority) if view.hides("pipes") else ():
        groups[view.table[pid].pgid].append(pid)
    for writer, reader in (pair for group in groups.values() for pair in pairwise(group)):
        ends = view.stdio(writer, 1), view.stdio(reader, 0)
        if view.age_s(writer) - view.age_s(reader) <= BORN_TOGETHER_S and all(
            end is None or end.kind == "unknown" for end in ends
        ):
            yield writer, reader


def likely_pipes(view: View, orphans: Iterable[int]) -> Iterator[tuple[int, int]]:
    """`a & b &` looks the same as `a | b &`, unless b is of no use by itself."""
    return (pair for pair in possible_pipes(view, orphans) if view.table[pair[1]].comm in READS_ITS_INPUT)
