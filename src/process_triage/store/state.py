"""The state folder, as one object."""

from process_triage.model.errors import TriageError
from process_triage.model.settings import Config
from process_triage.model.snapshot import Baseline
from process_triage.store.codec import pack, unpack
from process_triage.store.database import Database
from process_triage.store.journal import Journal
from process_triage.store.ledger import Ledger
from process_triage.store.pins import Pins
from process_triage.store.sessions import Sessions


class Store:
    def __init__(self, folder: str, config: Config) -> None:
        self.folder = folder
        self.database = Database(folder)
        self.sessions = Sessions(self.database, config.retention_days)
        self.journal = Journal(self.database)
        self.ledger = Ledger(self.database, config.budget)
        self.pins = Pins(self.database)

    def baselines(self, boot_id: str) -> dict[int, Baseline]:
        """What the last scan of this boot saw. They only sharpen a bound, so damaged ones count as none."""
        rows = self.database.query("SELECT baselines FROM baselines WHERE boot_id = ?", boot_id)
        try:
            return unpack(rows[0][0], dict[int, Baseline]) if rows else {}
        except TriageError:
            return {}

    def save_baselines(self, boot_id: str, baselines: dict[int, Baseline]) -> None:
        with self.database.transaction():
            self.database.query("DELETE FROM baselines")
            self.database.query("INSERT INTO baselines VALUES (?, ?)", boot_id, pack(baselines))
