"""What happened in a run."""

from collections import Counter
from dataclasses import dataclass, field

from tests.crashes.plan import PHASES, VICTIMS

UPLOAD_STAGES = UNSTORED, STORED, SENT, ACKNOWLEDGED = (
    "unstored",
    "stored",
    "sent",
    "acknowledged",
)


@dataclass
class Summary:
    # By victim and phase.
    kills: Counter = field(default_factory=Counter)
    kills_in_sqlite: int = 0
    # How far the round's upload had come, when the car was killed for it.
    upload_stages: Counter = field(default_factory=Counter)
    rounds: int = 0
    uploads: int = 0
    sendings: int = 0
    visits_made: int = 0
    visits_used: int = 0
    updates: int = 0
    windows_used: int = 0
    windows_exhausted: int = 0
    ledger_height: int = 0

    def lines(self):
        yield f"{'kills':<18}" + "".join(f"{victim:>10}" for victim in VICTIMS)
        for phase in PHASES:
            yield f"{phase:<18}" + "".join(f"{self.kills[v, phase] or '':>10}" for v in VICTIMS)
        yield f"{self.kills.total()} kills, {self.kills_in_sqlite} while a database was written"
        stages = (f"{self.upload_stages[stage]} {stage}" for stage in UPLOAD_STAGES)
        yield f"how far the car's upload had come: {', '.join(stages)}"
        yield f"{self.rounds} rounds, {self.uploads} uploads, sent {self.sendings} times"
        yield f"{self.visits_used} of {self.visits_made} visits used"
        yield (
            f"{self.updates} battery updates from {self.windows_used} windows, "
            f"{self.windows_exhausted} of them to the end of their budget"
        )
        yield f"ledger valid up to block {self.ledger_height}"
