"""A small federation's life with no broker, and each core as it was before each kind of message."""

import copy
from collections import deque
from contextlib import suppress
from functools import cache

import msgspec
from paho.mqtt.client import topic_matches_sub

from agent.inputs.events import ClaimStation, Reading, Recommend, VisitMade
from common import pki, wire
from common.battery.windows import SMALL
from common.errors import InputError
from common.founding import Founding
from common.identity import Identity
from common.kinds import MESSAGE_KINDS
from common.ledger import messages as ledger_messages
from common.ledger.blocks import Genesis
from common.ledger.transactions import Revoke
from common.messages import AuditClear, BatteryModelRequest, Streams, Upload, UploadsRequest
from common.reports import DeviceReport
from common.state import Write
from tests.fuzz.cores import TOWN, founding
from tests.support.federation import NOON, Bench, signed
from tests.support.ledger import Ledger

MAX_TICKS = 100
_AT = TOWN.sites[0]
READING = Reading(latitude=_AT.latitude, longitude=_AT.longitude, charge_level=0.2, fuel_level=0.2)


class Scene:
    """Copies of a core as it is now, and the message that it is about to get."""

    def __init__(self, bench, kind=None, envelope=None):
        self.kind, self.envelope = kind, envelope
        self._shared = _unchanging(bench)
        self._bench = copy.deepcopy(bench, dict(self._shared))

    def bench(self):
        return copy.deepcopy(self._bench, dict(self._shared))


def _unchanging(bench):
    """By id, what copies may share. Records never change, and would be slow to copy."""
    shared, seen, left = {}, set(), [bench]
    while left:
        if id(each := left.pop()) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, msgspec.Struct | Founding | Genesis | Write | wire.Signed):
            shared[id(each)] = each
        elif isinstance(each, dict):
            left += each.values()
        elif isinstance(each, list | tuple | deque):
            left += each
        elif type(each).__module__.startswith(("agent", "cloudlet", "common", "tests")):
            left += getattr(each, "__dict__", {}).values()
    return shared


class Recording:
    def __init__(self):
        # By kind and by the reader's role.
        self.scenes, self.now, self._queue = {}, NOON, deque()
        members = founding().identities.keys() - {"operator"}
        self.benches = {member: Bench(founding(), member) for member in sorted(members)}
        self._rank()
        self._serve()
        self._learn()
        # The digests of the federation, block by block.
        self.states = {final.header.state for final in self.benches["cloudlet-1"].archive}

    def _rank(self):
        car = self.benches["vehicle-1"]
        self._run_until(lambda: car.handle(Recommend(reading=READING)).ranked)
        self.car_with_a_list = Scene(car)
        # The first came before there was a list for it to change.
        self.scenes.pop(("changes", "vehicle"), None)
        car.handle(ClaimStation(station=car.handle(Recommend()).ranked[0].station_id))
        self._run_until(
            lambda: {("claim-batch", "station"), ("changes", "vehicle")} <= self.scenes.keys()
        )

    def _serve(self):
        ledger, point = Ledger(founding(), self.now), pki.public_point(pki.new_key())
        van = Identity.generate("van-1")
        covered = ledger_messages.Application.covered(ledger.federation.id, point)
        joining = (ledger.token(van.id)(van), point, van.signing_key.sign(covered))
        self._send("vehicle-1", ledger_messages.Application("a" * 32, van.id, *joining))
        self._send("vehicle-1", ledger_messages.CertificateRequest("cloudlet-1", point))
        self._send("operator", ledger_messages.Submission((ledger.sign(Revoke("van-2")),)))
        self._send("vehicle-1", DeviceReport("1.0", "clipping"))
        self._send("operator", AuditClear("vehicle-1", "a" * 32))
        self._send("operator", AuditClear("station-1", "a" * 32))
        self._send("vehicle-1", BatteryModelRequest("cloudlet-1", bytes(32)))
        self._queue.append(self.benches["cloudlet-1"].core.last_will()[:2])
        # One that misses a block has to fetch it.
        away = self.benches.pop("cloudlet-4")
        self._run_until(lambda: "van-2" in self.benches["cloudlet-1"].federation.revoked)
        self.benches["cloudlet-4"] = away
        self._run_until(lambda: "van-2" in away.federation.revoked)

    def _learn(self):
        schedule, cloudlet = founding().federation.schedule, self.benches["cloudlet-1"]
        for at, visit, event in TOWN.happenings():
            if visit.ended_at < schedule.starts_at + 86_400:
                is_cars = isinstance(event, VisitMade)
                if not (is_cars and visit.car is None):
                    name = f"vehicle-{visit.car + 1}" if is_cars else f"station-{visit.site + 1}"
                    self.benches[name].now = max(at, self.now)
                    with suppress(InputError):
                        self.benches[name].handle(event)
        self.now = schedule.opens_at(0)
        self._run_until(lambda: len(cloudlet.core.uploads) == len(TOWN.cars))
        upload = self.scenes["upload", "cloudlet"].envelope
        digest = wire.digest(upload.sender, msgspec.msgpack.decode(upload.body, type=Upload))
        # One that lacks the upload, and wants it.
        lacking = self.scenes["upload", "cloudlet"].bench()
        lacking.core.uploads.gather([digest], "cloudlet-2")
        self._send("cloudlet-2", UploadsRequest(0, "cloudlet-1", (digest,)))
        reply = self.scenes["uploads-reply", "cloudlet"]
        self.scenes["uploads-reply", "cloudlet"] = Scene(lacking, reply.kind, reply.envelope)
        self.now = schedule.settles_at(0)
        self._run_until(lambda: ("shares", "cloudlet") in self.scenes)
        self._send("cloudlet-2", Streams(0, {0: bytes(4 * SMALL.parameters)}))
        self._run_until(
            lambda: all(each.federation.progress.models for each in self.benches.values())
        )

    def _send(self, sender, message):
        self.now += 0.001
        self._queue.append(signed(founding(), sender, message, self.now))
        self._deliver()

    def _deliver(self):
        while True:
            for bench in self.benches.values():
                self._queue += (packet[:2] for packet in bench.packets)
                bench.packets.clear()
            if not self._queue:
                return
            topic, payload = self._queue.popleft()
            kind = MESSAGE_KINDS[wire.kind_of(topic)]
            for member, bench in self.benches.items():
                role, bench.now = member.partition("-")[0], self.now
                if role in kind.READERS and self._hears(bench, topic):
                    self._hand_to(bench, role, topic, payload)

    def _hears(self, bench, topic):
        kind = wire.kind_of(topic)
        filters = (each for each in bench.core.topics() if wire.kind_of(each) == kind)
        return any(topic_matches_sub(each, topic) for each in filters)

    def _hand_to(self, bench, role, topic, payload):
        """Of each kind, it keeps one that has much in it, and that its reader took."""
        kind, dropped = MESSAGE_KINDS[wire.kind_of(topic)], bench.core.dropped.total()
        known, envelope = self.scenes.get((kind.KIND, role)), wire.unpack(kind, payload)[0]
        is_fuller = known is None or len(envelope.body) > 1.5 * len(known.envelope.body)
        is_own = envelope.sender == bench.member and kind is not ledger_messages.Notice
        scene = Scene(bench, kind, envelope) if is_fuller and not is_own else None
        bench.deliver(topic, payload)
        if scene and bench.core.dropped.total() == dropped:
            self.scenes[kind.KIND, role] = scene

    def _run_until(self, is_done):
        tick_s = founding().federation.schedule.tick_s
        for _ in range(MAX_TICKS):
            for bench in self.benches.values():
                bench.now = self.now
                bench.tick()
            self.now += tick_s
            self._deliver()
            for _ in range(3):
                for bench in self.benches.values():
                    bench.now = self.now
                    bench.wait(1)
                self.now += 1
                self._deliver()
            if is_done():
                return
        raise AssertionError(f"the federation has stalled after {list(self.scenes)[-1]}")


@cache
def recording():
    return Recording()
