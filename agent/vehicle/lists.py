"""Follows zones' lists while a stop is wanted, and keeps their offers for when there is no network.

The car pays for its data. It takes the whole list once, then changes only, and nothing at all
once the driver has stopped asking.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from agent.light_client import LightClient
from common import offers, packed_offers, wire
from common.backoff import backoff_s
from common.context import Context
from common.core import Duty, Handlers
from common.messages import TAG_BYTES, ListReply, ListRequest, Offer, ZoneChanges, ZoneList
from common.sequences import chunks
from common.wire import Signed
from common.zones import MAX_STATIONS, Zone

# A cloudlet speaks every tick. After this many without a word, the car turns to the next.
SILENT_TICKS = 3
STOP_WANTED_FOR_S = 900.0
# For a whole list. It doubles with each cloudlet that fails to give one, as the link may be slow.
FIRST_PATIENCE_S = 1.0
LONGEST_PATIENCE_S = 16.0


@dataclass
class Feed:
    zone: Zone
    server: str
    heard_at: float
    # How many cloudlets in a row have been tried in vain before this one.
    failures: int
    # Of the list that the cache holds; None until a whole one has come.
    sequence: int | None = None
    reply_to: str | None = None
    # That list's offers by their tags, and any that have expired from it since it came whole.
    held: dict[bytes, bytes] = field(default_factory=dict)

    @property
    def list_due_at(self) -> float:
        """First for the retained list, and then for one that was asked for."""
        return self.heard_at + backoff_s(FIRST_PATIENCE_S, self.failures, LONGEST_PATIENCE_S)


class Lists(Duty):
    def __init__(self, context: Context, ledger: LightClient) -> None:
        super().__init__(context)
        self.feeds: dict[str, Feed] = {}
        self._ledger = ledger
        self._wanted_at = 0.0
        # Stations that a list lacked, and that another cloudlet has since been tried for.
        self._sought: set[str] = set()
        self._stored = context.state.table("offers", bytes)
        self._offers: dict[str, Signed[Offer]] = {}
        # Stored at the next tick, so that no list waits for the disk.
        self._unstored: dict[str, bytes] = {}

    def want(self, zones: Iterable[str]) -> None:
        self._wanted_at = self.context.now
        self.follow(zones)

    def follow(self, zones: Iterable[str]) -> None:
        self.feeds = {zone: self.feeds.get(zone) or self._feed_from_any(zone) for zone in zones}

    def _present(self, zone: str) -> list[str]:
        servers = self.federation.servers[zone]
        return [server for server in servers if server not in self._ledger.absent] or [*servers]

    def _feed_from_any(self, zone: str, failures: int = 0) -> Feed:
        server = secrets.choice(self._present(zone))
        return Feed(self.federation.zone[zone], server, self.context.now, failures)

    def _move_on(self, zone: str, failures: int) -> None:
        servers, server = self._present(zone), self.feeds[zone].server
        successor = servers[(servers.index(server) + 1 if server in servers else 0) % len(servers)]
        if failures or successor != server:
            self.feeds[zone] = Feed(
                self.federation.zone[zone], successor, self.context.now, failures
            )
        if failures and failures % len(servers) == 0:
            self.context.wants_another_broker = True

    def on_connection(self) -> None:
        self.feeds = {zone: self._feed_from_any(zone, f.failures) for zone, f in self.feeds.items()}

    def on_ledger(self) -> None:
        for station in {*self._stored, *self._offers} - self.federation.station.keys():
            for each in (self._stored, self._offers, self._unstored):
                each.pop(station, None)
        # The list is taken again, as offers from stations that were not yet known were passed over.
        for zone, feed in self.feeds.items():
            if feed.zone != self.federation.zone[zone] or feed.server not in self._present(zone):
                self.feeds[zone] = self._feed_from_any(zone)

    def _is_live(self, feed: Feed) -> bool:
        is_recent = self.context.ticks_since(feed.heard_at) < SILENT_TICKS
        return feed.sequence is not None and is_recent and self.context.online_since is not None

    def are_live(self, zones: Sequence[str]) -> bool:
        feeds = self.feeds
        return bool(zones) and all(zone in feeds and self._is_live(feeds[zone]) for zone in zones)

    def cached(self, station: str) -> Signed[Offer] | None:
        if station not in self._offers and station in self._stored:
            self._offers[station] = wire.verify(self.federation, Offer, self._stored[station])
        return self._offers.get(station)

    def offers(self, zones: Iterable[str]) -> Iterator[Signed[Offer]]:
        """From a live list, the offers that have not expired. Otherwise all that are cached."""
        for zone in zones:
            is_live = self._is_live(self.feeds[zone])
            for signed in map(self.cached, self.federation.zone[zone].stations):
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

    def _feed_of(self, signed: Signed[ZoneList]) -> Feed | None:
        """None if the car has moved on from it."""
        feed = self.feeds.get(signed.message.zone)
        return feed if feed is not None and feed.server == signed.sender else None

    def _accept(self, feed: Feed, payloads: Sequence[bytes]) -> dict[bytes, bytes]:
        """Caches the offers, and returns them by their tags."""
        # The cloudlet may know of a station before this car does, and ranking never waits for that.
        known_here = (
            o for o in payloads if wire.envelope_of(Offer, o).sender in feed.zone.stations
        )
        # All are checked before any is taken: a cloudlet that forges one counts as silent.
        verified = [wire.verify(self.federation, Offer, each) for each in known_here]
        for offer in verified:
            offers.require_enrolled_kind(self.federation, offer)
        latest_credible = self.context.now + wire.CLOCK_SKEW_S
        for offer in verified:
            known = self.cached(offer.sender)
            if known is None or not offer.sent_at <= known.sent_at <= latest_credible:
                self._offers[offer.sender] = offer
                self._unstored[offer.sender] = offer.payload
        return {packed_offers.tag_of(each): each for each in payloads}

    def _on_list(self, signed: Signed[ZoneList]) -> None:
        if feed := self._feed_of(signed):
            feed.held = self._accept(feed, packed_offers.unpack(signed.message.offers))
            feed.sequence, feed.reply_to = signed.message.sequence, None
            feed.heard_at, feed.failures = self.context.now, 0

    def _on_changes(self, signed: Signed[ZoneChanges]) -> None:
        feed, changes = self._feed_of(signed), signed.message
        if feed is None or feed.reply_to is not None:
            return
        if feed.sequence != changes.sequence:
            tags = chunks(changes.replaces, TAG_BYTES)
            can_apply = feed.sequence == changes.follows and feed.held.keys() >= set(tags)
            if not can_apply or len(feed.held) > 2 * MAX_STATIONS:
                self._request(feed)
                return
            replaced = {tag: feed.held[tag] for tag in tags}
            new = self._accept(feed, packed_offers.unpack(changes.offers, replaced.values()))
            feed.held = {tag: each for tag, each in feed.held.items() if tag not in replaced} | new
        feed.sequence, feed.heard_at = changes.sequence, self.context.now

    def _request(self, feed: Feed) -> None:
        feed.sequence, feed.reply_to, feed.heard_at = None, secrets.token_hex(16), self.context.now
        self.context.send(ListRequest(feed.zone.id, feed.server, feed.reply_to))

    def alarms(self) -> Iterable[float]:
        is_online = self.context.online_since is not None
        return (f.list_due_at for f in self.feeds.values() if f.sequence is None and is_online)

    def advance(self) -> None:
        for zone, feed in self.feeds.items() if self.context.online_since is not None else ():
            if feed.server not in self._present(zone):
                self._move_on(zone, 0)
            elif feed.sequence is not None:
                if self.context.ticks_since(feed.heard_at) >= SILENT_TICKS:
                    self._move_on(zone, 1)
            elif self.context.is_due(feed.list_due_at):
                if feed.reply_to is None:
                    self._request(feed)
                else:
                    self._move_on(zone, feed.failures + 1)

    def tick(self) -> None:
        self._stored.update(self._unstored)
        self._unstored.clear()
        if abs(self.context.now - self._wanted_at) > STOP_WANTED_FOR_S:
            self.feeds, self._sought = {}, set()
        for zone, feed in self.feeds.items():
            if self._is_live(feed) and self._newly_lacks_a_station(zone):
                self._move_on(zone, 0)

    def _newly_lacks_a_station(self, zone: str) -> bool:
        """The station may be down, or the cloudlet may be hiding it: only another can tell."""
        stations = set(self.federation.zone[zone].stations)
        cached = filter(None, map(self.cached, stations))
        lacking = stations - {s.sender for s in cached if offers.is_live(s, self.context.now)}
        is_new = not lacking <= self._sought
        self._sought = (self._sought - stations) | lacking
        return is_new
