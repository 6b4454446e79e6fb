"""Publishes the site's offer every tick, with the wait that running visits and claims imply."""

import heapq
from collections.abc import Iterable, Sequence

from agent.light_client import LightClient
from agent.station.history import SiteHistory
from agent.station.plan import SitePlan
from common import claims
from common.claims import Claim
from common.context import Context
from common.core import Duty, Handlers
from common.messages import WAIT_STEP_MIN, WAIT_STEPS, BankOffer, ClaimBatch, Offer, Score
from common.model.schema import Floats, Values
from common.site import Site
from common.wire import Signed

STEP_S = WAIT_STEP_MIN * 60
MAX_CLAIMS = 2000
# A claim further ahead than this could only sit in memory.
CLAIM_HORIZON_S = 3 * 3600.0


def forecast_waits(
    ports: int, busy_until: Iterable[float], announced: Sequence[Claim], since: float
) -> bytes:
    """Minutes of wait for an arrival at each step from `since`, first come, first served."""
    free_at = sorted(busy_until)[-ports:]
    free_at = [0.0] * (ports - len(free_at)) + free_at
    to_come = sorted(announced, key=lambda claim: claim.arrives_at, reverse=True)
    waits = bytearray()
    for step in range(WAIT_STEPS):
        arrival = since + step * STEP_S
        while to_come and to_come[-1].arrives_at <= arrival:
            claim = to_come.pop()
            # A car that is overdue can still arrive at any moment.
            starts_at = max(free_at[0], claim.arrives_at, since)
            heapq.heapreplace(free_at, starts_at + claim.service_min * 60)
        waits.append(min(255, round(max(0.0, free_at[0] - arrival) / 60)))
    return bytes(waits).rstrip(b"\0")


class Offers(Duty):
    def __init__(self, context: Context, history: SiteHistory, ledger: LightClient) -> None:
        super().__init__(context)
        self._history = history
        self._ledger = ledger
        # Not stored, as cars repeat their claims. For the same reason one that has ended is kept,
        # withdrawn, until it expires: a repeat must not revive it.
        self._claims: dict[bytes, Claim] = {}

    @property
    def _site(self) -> Site:
        return self._history.site

    def move_claims(self, former: SitePlan) -> None:
        """Claims name a bank by its index, which a new plan may have changed."""
        for token, claim in self._claims.items():
            bank = self._history.plan.successor_of(claim.bank, former)
            self._claims[token] = claim.withdrawn() if bank is None else claim._replace(bank=bank)

    def handlers(self) -> Handlers:
        return {ClaimBatch: self._on_claims}

    def topics(self) -> Iterable[str]:
        if zone := self._ledger.own_zone:
            yield self.context.topic(ClaimBatch, zone, "+")

    def _on_claims(self, signed: Signed[ClaimBatch]) -> None:
        self.federation.require_server_of(signed.message.zone, signed.sender)
        for sealed in signed.message.sealed:
            claim = claims.open_claim(self.federation, self.context.identity.sealing_key, sealed)
            if claim is None or claim.arrives_at > self.context.now + CLAIM_HORIZON_S:
                continue
            is_new = claim.token not in self._claims and len(self._claims) < MAX_CLAIMS
            if is_new or (claim.token in self._claims and not claim.service_min):
                self._claims[claim.token] = claim

    @property
    def claims(self) -> list[Claim]:
        return [claim for claim in self._claims.values() if claim.service_min]

    def note_arrival(self, bank: int, at: float) -> None:
        """A visit that starts is taken for the claim longest due, so no car is counted twice."""
        if due := [c for c in self.claims if c.bank == bank and c.arrives_at <= at + STEP_S]:
            arrived = min(due, key=lambda claim: claim.arrives_at)
            self._claims[arrived.token] = arrived.withdrawn()

    def tick(self) -> None:
        now = self.context.now
        self._claims = {token: c for token, c in self._claims.items() if not c.has_expired(now)}
        # A fixed grid lets an unchanged queue give an unchanged offer, which cars need not fetch.
        since = now // STEP_S * STEP_S
        banks = tuple(self._bank_offer(bank, since) for bank in range(len(self._site.banks)))
        waits_from = since if any(bank.waits_min for bank in banks) else 0.0
        if self._history.plan.is_offered and (zone := self._ledger.own_zone):
            self.context.send(Offer(zone, self._site, self._ledger.models.round, waits_from, banks))

    def _bank_offer(self, index: int, since: float) -> BankOffer:
        now, bank, history = self.context.now, self._site.banks[index], self._history
        busy_until = [
            now + 60 * history.remaining_min(index, (now - started_at) / 60)
            for started_at in history.running_since(index, now)
        ]
        announced = [claim for claim in self.claims if claim.bank == index]
        values = [history.values(index, product, now, now) for product in bank.products]
        return BankOffer(
            waits_min=forecast_waits(bank.ports, busy_until, announced, since),
            scores=self._scores(values, self._ledger.models.theta),
            reference_scores=self._scores(values, self.federation.schema.reference),
        )

    def _scores(self, products: Iterable[Values], theta: Floats) -> tuple[Score, ...]:
        scores = (self.federation.schema.score(self._site.kind, each, theta) for each in products)
        return tuple(Score(*score.round(4).tolist()) for score in scores)
