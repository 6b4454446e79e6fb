"""Follows zones' lists while a stop is wanted, and keeps their offers for when there is no network.

The car pays for its data. It takes the whole list once, then changes only, and nothing at all
once the driver has stopped asking.
"""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from common import offers, wire
from common.core import Context, Duty, Handlers
from common.messages import ListReply, ListRequest, Offer, ZoneChanges, ZoneList
from common.wire import Signed

# A cloudlet speaks every tick. After this many without a word, the car turns to the next.
SILENT_TICKS = 3
STOP_WANTED_FOR_S = 900.0


@dataclass
class Feed:
    server: str
    heard_at: float
    # Of the list that the cache holds; None until a whole one has come.
    sequence: int | None = None
    reply_to: str | None = None


class Lists(Duty):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.feeds: dict[str, Feed] = {}
        self._wanted_at = 0.0
        # Stations that a list lacked, and that another cloudlet has since been tried for.
        self._sought: set[str] = set()
        self._stored = context.state.table("offers", bytes)
        self._offers: dict[str, Signed[Offer]] = {}

    def want(self, zones: Iterable[str]) -> None:
        self._wanted_at = self.context.now
        self.follow(zones)

    def follow(self, zones: Iterable[str]) -> None:
        self.feeds = {
            zone: self.feeds.get(zone)
            or Feed(secrets.choice(self.federation.servers[zone]), self.context.now)
            for zone in zones
        }

    def _is_live(self, feed: Feed) -> bool:
        is_recent = self.context.ticks_since(feed.heard_at) < SILENT_TICKS
        return feed.sequence is not None and is_recent and self.context.online_since is not None

    @property
    def is_live(self) -> bool:
        return all(map(self._is_live, self.feeds.values()))

    def _cached(self, station: str) -> Signed[Offer] | None:
        if station not in self._offers and station in self._stored:
            self._offers[station] = wire.verify(self.federation, Offer, self._stored[station])
        return self._offers.get(station)

    def offers(self) -> Iterator[Signed[Offer]]:
        """From a live list, the offers that have not expired. Otherwise all that are cached."""
        for zone, feed in self.feeds.items():
            is_live = self._is_live(feed)
            for signed in map(self._cached, self.federation.zone[zone].stations):
                if signed is not None and (not is_live or offers.is_live(signed, self.context.now)):
                    yield signed

    def handlers(self) -> Handlers:
        return {ZoneList: self._on_list, ListReply: self._on_list, ZoneChanges: self._on_changes}

    def topics(self) -> Iterable[str]:
        for zone, feed in self.feeds.items():
            yield self.context.topic(ZoneChanges, zone, feed.server)
            if feed.reply_to is not None:
                yield self.context.topic(ListReply, feed.reply_to)
            elif feed.sequence is None:
                yield self.context.topic(ZoneList, zone, feed.server)

    def _accept(self, signed: Signed[ZoneList]) -> Feed | None:
        """Cache the offers. None if the car has moved on from this feed."""
        feed = self.feeds.get(signed.message.zone)
        if feed is None or feed.server != signed.sender:
            return None
        # All are checked before any is taken: a cloudlet that forges one counts as silent.
        verified = [wire.verify(self.federation, Offer, each) for each in signed.message.offers]
        for offer in verified:
            offers.require_enrolled_site(self.federation, offer)
        latest_credible = self.context.now + wire.CLOCK_SKEW_S
        for offer in verified:
            known = self._cached(offer.sender)
            if known is None or not offer.sent_at <= known.sent_at <= latest_credible:
                self._offers[offer.sender] = offer
                self._stored[offer.sender] = offer.payload
        feed.heard_at = self.context.now
        return feed

    def _on_list(self, signed: Signed[ZoneList]) -> None:
        if feed := self._accept(signed):
            feed.sequence, feed.reply_to = signed.message.sequence, None

    def _on_changes(self, signed: Signed[ZoneChanges]) -> None:
        feed, changes = self._accept(signed), signed.message
        if feed is None:
            return
        if feed.sequence in (changes.follows, changes.sequence):
            feed.sequence = changes.sequence
        else:
            feed.sequence, feed.reply_to = None, feed.reply_to or secrets.token_hex(16)
            self.context.send(ListRequest(changes.zone, feed.server, feed.reply_to))

    def tick(self) -> None:
        if abs(self.context.now - self._wanted_at) > STOP_WANTED_FOR_S:
            self.feeds, self._sought = {}, set()
        for zone, feed in self.feeds.items():
            is_silent = self.context.ticks_since(feed.heard_at) >= SILENT_TICKS
            if is_silent or (self._is_live(feed) and self._newly_lacks_a_station(zone)):
                servers = self.federation.servers[zone]
                successor = servers[(servers.index(feed.server) + 1) % len(servers)]
                if is_silent or successor != feed.server:
                    self.feeds[zone] = Feed(successor, self.context.now)

    def _newly_lacks_a_station(self, zone: str) -> bool:
        """The station may be down, or the cloudlet may be hiding it: only another can tell."""
        stations = set(self.federation.zone[zone].stations)
        cached = filter(None, map(self._cached, stations))
        lacking = stations - {s.sender for s in cached if offers.is_live(s, self.context.now)}
        is_new = not lacking <= self._sought
        self._sought = (self._sought - stations) | lacking
        return is_new
