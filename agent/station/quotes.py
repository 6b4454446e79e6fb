"""Works out a site's offer from its history, the claims on it and the model."""

from collections.abc import Iterable

import numpy as np

from agent.station.forecast import STEP_S, expected_waits, in_whole_minutes, queued_waits
from agent.station.history import SiteHistory
from agent.station.plan import SitePlan
from common.claims import Claim
from common.messages import BankOffer, Offer, Score
from common.model.schema import Floats, Schema

MAX_CLAIMS = 2000
# A claim further ahead than this could only sit in memory.
CLAIM_HORIZON_S = 3 * 3600.0


class Quotes:
    def __init__(self, history: SiteHistory, schema: Schema) -> None:
        self._history = history
        self._schema = schema
        # Not stored, as cars repeat their claims. For the same reason one that has ended is kept,
        # withdrawn, until it expires: a repeat must not revive it.
        self._claims: dict[bytes, Claim] = {}

    @property
    def claims(self) -> list[Claim]:
        return [claim for claim in self._claims.values() if claim.service_min]

    def note_claim(self, claim: Claim, now: float) -> None:
        if claim.arrives_at > now + CLAIM_HORIZON_S:
            return
        is_new = claim.token not in self._claims and len(self._claims) < MAX_CLAIMS
        if is_new or (claim.token in self._claims and not claim.service_min):
            self._claims[claim.token] = claim

    def note_arrival(self, bank: int, at: float) -> None:
        """A visit that starts is taken for the claim longest due, so no car is counted twice."""
        if due := [c for c in self.claims if c.bank == bank and c.arrives_at <= at + STEP_S]:
            arrived = min(due, key=lambda claim: claim.arrives_at)
            self._claims[arrived.token] = arrived.withdrawn()

    def move_claims(self, former: SitePlan) -> None:
        """Claims name a bank by its index, which a new plan may have changed."""
        for token, claim in self._claims.items():
            bank = self._history.plan.successor_of(claim.bank, former)
            self._claims[token] = claim.withdrawn() if bank is None else claim._replace(bank=bank)

    def offer(self, zone: str, now: float, model_round: int, theta: Floats) -> Offer:
        self._claims = {token: c for token, c in self._claims.items() if not c.has_expired(now)}
        # A fixed grid lets an unchanged queue give an unchanged offer, which cars need not fetch.
        since, site = now // STEP_S * STEP_S, self._history.site
        banks = tuple(self._bank_offer(bank, now, since, theta) for bank in range(len(site.banks)))
        waits_from = since if any(bank.waits_min for bank in banks) else 0.0
        return Offer(zone, site, model_round, waits_from, banks)

    def _bank_offer(self, index: int, now: float, since: float, theta: Floats) -> BankOffer:
        history, site = self._history, self._history.site
        bank, starts = site.banks[index], history.running_since(index, now)
        busy_until = [now + 60 * history.remaining_min(index, (now - at) / 60) for at in starts]
        announced = [claim for claim in self.claims if claim.bank == index]
        waits = queued_waits(bank.ports, busy_until, announced, since)
        if pattern := history.pattern(index):
            ages_min = [max(0.0, since - at) / 60 for at in sorted(starts)[-bank.ports :]]
            waits = np.maximum(waits, expected_waits(bank.ports, ages_min, pattern, since))
        values = [history.values(index, product, now, now) for product in bank.products]
        rows = [self._schema.row(site.kind, each, {}) for each in values]
        return BankOffer(
            waits_min=in_whole_minutes(waits),
            scores=self._scores(rows, theta),
            reference_scores=self._scores(rows, self._schema.reference),
        )

    def _scores(self, rows: Iterable[Floats], theta: Floats) -> tuple[Score, ...]:
        scores = (self._schema.residuals(self._history.site.kind, row, theta) for row in rows)
        return tuple(Score(*(round(each, 4) for each in score.tolist())) for score in scores)
