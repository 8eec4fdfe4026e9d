"""Everything that was observed about one family. The grounds and the posterior both read this, and not each other."""

from functools import cached_property

from process_triage.judge import activity, never_wakes, outlets, vetoes
from process_triage.judge.families import Family
from process_triage.judge.launchers import Origin
from process_triage.judge.makeup import Makeup, is_dead_line
from process_triage.judge.signs import Sign, SignKind
from process_triage.judge.ties import Ties
from process_triage.judge.view import View
from process_triage.model.snapshot import Descriptor

SETTLING_S = 5.0  # what a program does this soon after its birth is its start


class Profile:
    def __init__(self, view: View, family: Family, origin: Origin) -> None:
        self.view, self.family, self.origin = view, family, origin
        self.makeup = Makeup(view, family, origin)
        self.ties = Ties(view, family, self.makeup.unread_terminal, origin.claim.fellows)
        self.living = self.makeup.living
        self.signs: list[Sign] = vetoes.find_signs(view, family, self.living, self.ties, origin) if self.living else []
        if doubts := view.lost_clients.get(family.top):
            self.signs = [*doubts, *self.signs]
        self._kinds = {sign.kind for sign in self.signs}
        self.idle_s = activity.idle_s(view, family, has_peers=self.shows("client", "visit", "connection"))

    def shows(self, *kinds: SignKind) -> bool:
        return not self._kinds.isdisjoint(kinds)

    @cached_property
    def output_is_dead(self) -> bool:
        return self.makeup.output_is_dead(self.family.top)

    @cached_property
    def makes_progress(self) -> bool:
        # With a dead stdout, a growing log may hold nothing but the errors from that. A tool's log is no result.
        is_logging = self.ties.logged_lately and not self.output_is_dead and not self.makeup.tools
        return (self.ties.wrote_lately or self.shows("writing") or is_logging) and not self.waits_forever

    @cached_property
    def lost_listener(self) -> Descriptor | None:
        return outlets.lost_listener(self.view, self.living)

    @cached_property
    def is_unreachable(self) -> bool:
        """And it has nothing else to do."""
        return bool(self.lost_listener) and not (self.ties.clients or self.makes_progress or self.shows("cpu"))

    @cached_property
    def woke_lately(self) -> bool:
        age_s = self.view.age_s(self.family.top)
        return self.idle_s is not None and self.idle_s < min(activity.RECENTLY_S, age_s - SETTLING_S)

    @cached_property
    def waits_forever(self) -> bool:
        return bool(self.living) and all(never_wakes.waits_forever(self.view, pid, self.ties) for pid in self.living)

    @cached_property
    def spinners(self) -> frozenset[int]:
        """The members that spin on a dead end, if no other does anything."""
        view = self.view
        found = frozenset(pid for pid in self.living if view.ran(pid) and activity.spins_on_a_dead_end(view, pid))
        others = (pid for pid in self.makeup.principals if pid not in found) if found else ()
        return found if all(never_wakes.waits_forever(view, pid, self.ties) for pid in others) else frozenset()

    @cached_property
    def filters_have_no_reader(self) -> bool:
        return self.makeup.filters_have_no_reader(burn_cpu=self.view.cpu_pct(self.living) >= activity.COMPUTING_CPU_PCT)

    @cached_property
    def is_starved_pool(self) -> bool:
        return bool(self.living) and never_wakes.is_starved_pool(self.view, self.living, self.ties)

    @cached_property
    def is_idle_shim(self) -> bool:
        is_lone_shim = len(self.family.members) == 1 and self.view.program(self.family.top).role == "shim"
        return is_lone_shim and self.idle_s is not None and self.idle_s >= self.view.policy.patience.long_idle_s

    @cached_property
    def is_managed(self) -> bool:
        """Its launcher would have ended it itself."""
        ends_all = any(mark.launcher.ends_leftovers for mark in self.origin.marks[:1])
        return ends_all or self.makeup.is_task or self.makeup.is_launchers_server

    @cached_property
    def is_test_server(self) -> bool:
        started_by = next(iter(self.origin.chain), None)
        is_a_tests = started_by is not None and started_by.kind == "test" and started_by.state == "ended"
        return is_a_tests and bool(self.ties.listeners)

    @cached_property
    def is_dormant(self) -> bool:
        limit_s, stdin = self.view.policy.patience.dormant_after_s, self.view.stdio(self.family.top, 0)
        is_long_idle = limit_s is not None and self.idle_s is not None and self.idle_s >= limit_s
        return is_long_idle and is_dead_line(stdin) and self.output_is_dead
