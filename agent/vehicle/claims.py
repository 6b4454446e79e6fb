"""Sends claims so that a cloudlet cannot tell them from decoys.

Whatever the car has to say, it sends the same thing at the same kind of moment: on a tick, two
sealed messages of one size to every zone that it follows. It does so when it starts to want a
stop, and then at random.
"""

import secrets

from agent.vehicle.lists import Lists
from agent.vehicle.ranking import Entry
from common import claims
from common.claims import Claim, StationClaim
from common.context import Context
from common.core import Duty
from common.messages import CLAIMS_PER_MESSAGE, Claims

MEAN_DECOY_INTERVAL_S = 120.0


def claim_on(entry: Entry, now: float) -> StationClaim:
    token, arrives_at = secrets.token_bytes(claims.TOKEN_BYTES), now + entry.drive_min * 60
    claim = claims.rounded(Claim(token, entry.bank, arrives_at, entry.service_min))
    return StationClaim(entry.station_id, claim)


class Claimer(Duty):
    def __init__(self, context: Context, lists: Lists) -> None:
        super().__init__(context)
        self._lists = lists
        self.chosen: StationClaim | None = None
        # What a station has been told, which lags the driver's choice by up to a tick.
        self.announced: StationClaim | None = None
        self._was_following = False

    def claim(self, entry: Entry | None) -> None:
        """Replace the current claim with one on `entry`, or with none."""
        self.chosen = None if entry is None else claim_on(entry, self.context.now)

    def tick(self) -> None:
        if self.chosen and self.chosen.claim.has_expired(self.context.now):
            self.chosen = None
        if self.announced and self.announced.claim.has_expired(self.context.now):
            self.announced = None
        is_following = bool(self._lists.feeds) and self.context.online_since is not None
        chance = self.federation.schedule.tick_s / MEAN_DECOY_INTERVAL_S
        has_news = self.chosen != self.announced or not self._was_following
        if is_following and (has_news or secrets.SystemRandom().random() < chance):
            self._send()
        self._was_following = is_following

    def _is_followed(self, claim: StationClaim) -> bool:
        return self.federation.zone_of.get(claim.station) in self._lists.feeds

    def _send(self) -> None:
        # The car has left that zone while offline, and to write there now would give it away.
        if self.chosen and self.chosen != self.announced and not self._is_followed(self.chosen):
            self.chosen = None
        # Repeating a claim in place of a decoy costs nothing, and mends one that was lost.
        to_say = [self.chosen] if self.chosen else []
        if self.announced and self.announced != self.chosen:
            to_say.append(self.announced._replace(claim=self.announced.claim.withdrawn()))
        self.announced = self.chosen
        for zone, feed in self._lists.feeds.items():
            sealed = [
                claims.seal_claim(self.federation, station, claim)
                for station, claim in to_say
                if self.federation.zone_of.get(station) == zone
            ]
            sealed += [claims.decoy_claim() for _ in range(CLAIMS_PER_MESSAGE - len(sealed))]
            wrapped = claims.wrap(self.federation, self.context.identity.id, feed.server, sealed)
            self.context.send(Claims(zone, feed.server, wrapped))
