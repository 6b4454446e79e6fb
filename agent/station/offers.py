"""Publishes the site's offer every tick, and takes in the claims on it."""

from collections.abc import Iterable

from agent.light_client import LightClient
from agent.station.history import SiteHistory
from agent.station.quotes import Quotes
from common import claims
from common.context import Context
from common.core import Duty, Handlers
from common.messages import ClaimBatch
from common.wire import Signed


class Offers(Duty):
    def __init__(self, context: Context, history: SiteHistory, ledger: LightClient) -> None:
        super().__init__(context)
        self.quotes = Quotes(history, context.federation.schema)
        self._history = history
        self._ledger = ledger

    def handlers(self) -> Handlers:
        return {ClaimBatch: self._on_claims}

    def topics(self) -> Iterable[str]:
        if zone := self._ledger.own_zone:
            yield self.context.topic(ClaimBatch, zone, "+")

    def _on_claims(self, signed: Signed[ClaimBatch]) -> None:
        self.federation.require_server_of(signed.message.zone, signed.sender)
        for sealed in signed.message.sealed:
            claim = claims.open_claim(self.federation, self.context.identity.sealing_key, sealed)
            if claim is not None:
                self.quotes.note_claim(claim, self.context.now)

    def tick(self) -> None:
        zone, models = self._ledger.own_zone, self._ledger.models
        # Made in any case, as that lets claims expire.
        offer = self.quotes.offer(zone or "", self.context.now, models.round, models.theta)
        if self._history.plan.is_offered and zone:
            self.context.send(offer)
