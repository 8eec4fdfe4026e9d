"""Drives the TUI through Textual's pilot, and reads what is on its screen."""

import asyncio
import time

from process_triage.options import Limits, Selection
from process_triage.tui.app import ReviewApp
from process_triage.workflow.review import ReviewCalls
from tests.support import sandbox


class Person:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def pids(self):
        return [family.pid for family in self.app.review.table.families]

    async def until(self, condition, timeout_s=30):
        deadline = time.monotonic() + timeout_s
        while not condition():
            assert self.app.crash is None
            assert time.monotonic() < deadline, f"timed out at:\n{self.screen()}"
            await self.pilot.pause(0.02)

    async def sees(self, *texts):
        """Returns the screen that shows them all."""
        await self.until(lambda: all(map(self.screen().__contains__, texts)))
        return self.screen()

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def waits_for_scan(self):
        await self.until(lambda: not self.app.review.is_scanning)
        await self.pilot.pause()

    async def goes_to(self, pid):
        await self.press("home", *["down"] * self.pids().index(pid))


def review(script, *, size=(80, 24), **limits):
    """Runs `await script(person)` once the first scan is on the screen, and returns the app."""
    sandbox.require_inside()
    app = ReviewApp(ReviewCalls(Selection(min_age_s=0, sample_s=0.2), Limits(**limits), settle_s=0.1))

    async def run():
        async with app.run_test(size=size, notifications=True) as pilot:
            person = Person(pilot)
            await person.waits_for_scan()
            await script(person)

    asyncio.run(run())
    return app
