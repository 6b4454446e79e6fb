"""Sends claims so that a cloudlet cannot tell them from decoys.

Whatever the car has to say, it sends the same thing: two sealed messages of one size to every
zone that it follows. It also does so at random moments while a stop is wanted.
"""

import secrets

from agent.vehicle.lists import Lists
from agent.vehicle.ranking import Claimed, Entry
from common import claims
from common.claims import Claim
from common.core import Context, Duty
from common.messages import CLAIMS_PER_MESSAGE, Claims

MEAN_DECOY_INTERVAL_S = 120.0


class Claimer(Duty):
    def __init__(self, context: Context, lists: Lists) -> None:
        super().__init__(context)
        self._lists = lists
        self._current: tuple[str, Claim] | None = None

    @property
    def claimed(self) -> Claimed | None:
        if self._current is None:
            return None
        station, claim = self._current
        return Claimed(station, claim.bank, claim.arrives_at)

    def claim(self, entry: Entry | None) -> None:
        """Withdraw the current claim, if any, and make one on `entry`, if given."""
        withdrawn = []
        if self._current is not None:
            withdrawn.append((self._current[0], self._current[1]._replace(service_min=0)))
        self._current = None
        if entry is not None:
            token = secrets.token_bytes(claims.TOKEN_BYTES)
            arrives_at = self.context.now + entry.drive_min * 60
            claim = claims.rounded(Claim(token, entry.bank, arrives_at, entry.service_min))
            self._current = (entry.station_id, claim)
        self._send(withdrawn)

    def forget(self) -> None:
        self._current = None

    def tick(self) -> None:
        if self._current and self.context.now >= self._current[1].arrives_at + claims.GRACE_S:
            self.forget()
        chance = self.federation.schedule.tick_s / MEAN_DECOY_INTERVAL_S
        if self._lists.feeds and secrets.SystemRandom().random() < chance:
            self._send([])

    def _send(self, to_say: list[tuple[str, Claim]]) -> None:
        # Repeating a claim in place of a decoy costs nothing, and mends one that was lost.
        if self._current is not None and self.context.now <= self._current[1].arrives_at:
            to_say = [*to_say, self._current]
        for zone, feed in self._lists.feeds.items():
            sealed = [
                claims.seal_claim(self.federation, station, claim)
                for station, claim in to_say
                if self.federation.zone_of[station] == zone
            ]
            sealed += [claims.decoy_claim() for _ in range(CLAIMS_PER_MESSAGE - len(sealed))]
            self.context.send(Claims(zone, feed.server, tuple(sealed)))
