"""Works out a site's offer from its history, the claims on it and the model."""

from collections.abc import Iterable

import numpy as np

from agent.station.forecast import (
    AFTER_MIN,
    STEP_S,
    Outlook,
    expected_waits,
    in_whole_minutes,
    queued_waits,
)
from agent.station.history import SiteHistory
from agent.station.plan import SitePlan
from common.claims import SERVICE_STEP_MIN, Claim
from common.messages import BankOffer, Offer, Score
from common.model.published import REFERENCE_MODEL
from common.model.schema import Floats, Schema

MAX_CLAIMS = 2000
# A claim further ahead than this could only sit in memory.
CLAIM_HORIZON_S = 3 * 3600.0
# While every port is taken, a claim that is overdue by up to this is taken to be in the queue.
LONGEST_QUEUE_S = 3600.0
# The share of visits that come unannounced is a mean over about so many.
SHARE_OVER_VISITS = 50


class Quotes:
    def __init__(self, history: SiteHistory, schema: Schema) -> None:
        self._history = history
        self._schema = schema
        # Not stored, as cars repeat their claims. For the same reason one that has ended is kept,
        # withdrawn, until it expires: a repeat must not revive it.
        self._claims: dict[bytes, Claim] = {}
        # The claims that running visits were taken for, by bank and start.
        self._served: dict[int, dict[float, Claim]] = {}
        # Of recent visits. Cars that claim are counted by their claims.
        self._unannounced_share = 1.0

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
            self._served.setdefault(bank, {})[at] = arrived
        self._unannounced_share += ((not due) - self._unannounced_share) / SHARE_OVER_VISITS

    def move_claims(self, former: SitePlan) -> None:
        """Claims name a bank by its index, which a new plan may have changed."""
        self._served.clear()
        for token, claim in self._claims.items():
            bank = self._history.plan.successor_of(claim.bank, former)
            self._claims[token] = claim.withdrawn() if bank is None else claim._replace(bank=bank)

    def offer(self, zone: str, now: float, model_round: int, theta: Floats) -> Offer:
        self._claims = {token: c for token, c in self._claims.items() if self._is_awaited(c, now)}
        # A fixed grid lets an unchanged queue give an unchanged offer, which cars need not fetch.
        since, site = now // STEP_S * STEP_S, self._history.site
        has_model = model_round != REFERENCE_MODEL
        banks = tuple(
            self._bank_offer(
                bank, now, self._waits_min(bank, now, since, has_model=has_model), theta
            )
            for bank in range(len(site.banks))
        )
        waits_from = since if any(bank.waits_min for bank in banks) else 0.0
        return Offer(zone, site, model_round, waits_from, banks)

    def _is_awaited(self, claim: Claim, now: float) -> bool:
        """Past its expiry too, while its car may be in the queue."""
        if not claim.has_expired(now):
            return True
        banks, history = self._history.site.banks, self._history
        return (
            now - claim.arrives_at < LONGEST_QUEUE_S
            and claim.bank < len(banks)
            and len(history.running_since(claim.bank, now)) >= banks[claim.bank].ports
        )

    def _waits_min(self, bank: int, now: float, since: float, *, has_model: bool) -> Floats:
        history, ports = self._history, self._history.site.banks[bank].ports
        starts = sorted(history.running_since(bank, now))[-ports:]
        served = self._served[bank] = {
            at: claim for at, claim in self._served.get(bank, {}).items() if at in starts
        }
        announced = [claim for claim in self.claims if claim.bank == bank]
        if (pattern := history.pattern(bank)) is None:
            ends = (now + 60 * history.remaining_min(bank, (now - at) / 60) for at in starts)
            return queued_waits(ports, ends, announced, since)

        # With no model a car claims its time at nameplate power.
        stretch = 1.0 if has_model else 1 / (pattern.mean_power_share or 1.0)

        def length_min(claim: Claim) -> float:
            return max(1.0, claim.service_min - SERVICE_STEP_MIN / 2) * stretch

        def outlook(at: float) -> Outlook:
            age_min = max(0.0, since - at) / 60
            if at in served:
                return Outlook.as_claimed(age_min, length_min(served[at]))
            left_min = history.remaining_min(bank, age_min)
            return Outlook(left_min, pattern.chance_still_there(age_min, AFTER_MIN))

        running = [outlook(at) for at in starts]
        per_min = pattern.arrivals_per_min(since) * self._unannounced_share
        queued = queued_waits(
            ports,
            [
                max(since, at) + 60 * each.median_left_min
                for at, each in zip(starts, running, strict=True)
            ],
            [claim._replace(service_min=length_min(claim)) for claim in announced],
            since,
            walk_in_load=per_min * pattern.mean_service_min,
            full_for_s=max(0.0, since - starts[-1]) if len(starts) == ports else 0.0,
        )
        return np.maximum(queued, expected_waits(ports, running, pattern, per_min))

    def _bank_offer(self, index: int, now: float, waits_min: Floats, theta: Floats) -> BankOffer:
        history, site = self._history, self._history.site
        bank = site.banks[index]
        values = [history.values(index, product, now, now) for product in bank.products]
        rows = [self._schema.row(site.kind, each, {}) for each in values]
        return BankOffer(
            waits_min=in_whole_minutes(waits_min),
            scores=self._scores(rows, theta),
            reference_scores=self._scores(rows, self._schema.reference),
        )

    def _scores(self, rows: Iterable[Floats], theta: Floats) -> tuple[Score, ...]:
        scores = (self._schema.residuals(self._history.site.kind, row, theta) for row in rows)
        return tuple(Score.held(*(round(each, 4) for each in score.tolist())) for score in scores)
