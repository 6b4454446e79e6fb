"""A fleet's load on one cloudlet: at rest, during a round, and as the round's news spreads."""

import gc
import heapq
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import count, cycle, takewhile
from random import Random

import numpy as np
import psutil

from agent.light_client import news_delay_s
from benchmarks.inputs import SEED
from benchmarks.measure import wall_timed
from benchmarks.report import figure
from benchmarks.scale.district import CLOUDLET, ROUND, SHARE, District
from benchmarks.scale.stand_ins import Send, StandIns
from common import claims, packed_offers, wire
from common.crypto.paillier import encryptor_for
from common.ledger.messages import Notice, SyncReply, SyncRequest
from common.messages import (
    CLAIMS_PER_MESSAGE,
    ClaimBatch,
    Claims,
    ListReply,
    ListRequest,
    Upload,
    UploadStored,
    ZoneChanges,
)

CLAIM_EVERY_S = 120
WARMING_S, RESTING_S, UPLOADING_S = 16, 20, 10
CLOSED_S = WARMING_S + RESTING_S + UPLOADING_S
# Messages are signed beforehand for this long.
LONGEST_S = 95
POLL_S = 0.25
PATIENCE_S = 90
CHECK_EVERY = 100


class Load:
    def __init__(self, district: District, stand_ins: StandIns) -> None:
        self._district, self._stand_ins = district, stand_ins
        self._federation = federation = district.federation
        self._cars, self._random = list(federation.vehicles), Random(SEED)
        self._few = self._cars[: round(SHARE * len(self._cars))]
        self._zone_of = dict(zip(self._cars, cycle(federation.zone)))
        self._nonces = {car: secrets.token_hex(16) for car in self._cars}
        # On the cloudlet's clock. The round closes soon after the last upload.
        self._starts_at = federation.schedule.closes_at(ROUND) - CLOSED_S - 10
        self._began_at = self._skipped_s = 0.0
        self._due: list[Send] = []
        self._asked_at: dict[str, deque[float]] = defaultdict(deque)
        self._requests: set[bytes] = set()
        # When each request was sent, how long it took, and for some the reply.
        self._latencies: list[tuple[float, float]] = []
        self._replies: list[bytes] = []
        self._heard: dict[str, set[str]] = defaultdict(set)
        self._syncs: dict[str, bytes] = {}

    def _followed_by(self, car: str) -> tuple[str, ...]:
        return (home := self._zone_of[car], *self._federation.zone[home].neighbours)

    def _topics(self) -> dict[str, list[tuple[str, int]]]:
        topic, zone_of = self._district.topic, self._federation.zone_of
        topics = {s: [(topic(ClaimBatch, f"{zone_of[s]}/+"), 1)] for s in self._federation.station}
        topics |= {car: [(topic(ListReply, self._nonces[car]), 0)] for car in self._cars}
        for car in self._few:
            topics[car].append((topic(UploadStored, f"{car}/+"), 1))
            topics[car] += [(topic(ZoneChanges, f"{z}/+"), 0) for z in self._followed_by(car)]
        return {each: [*own, (topic(SyncReply, f"{each}/+"), 1)] for each, own in topics.items()}

    def _every(self, interval_s: float) -> Iterator[float]:
        times = count(self._random.uniform(0, interval_s), interval_s)
        return takewhile(lambda after_s: after_s < LONGEST_S, times)

    def _sends(self) -> Iterator[Send]:
        district, federation, random = self._district, self._federation, self._random

        def signed(after_s: float, car: str, message: ListRequest | Claims | Upload) -> Send:
            return Send(after_s, car, district.packet(car, message, self._starts_at + after_s))

        for station in federation.station:
            # The first at once, so that every list is whole within a tick and a half.
            for after_s in (0, *(1 + each for each in self._every(federation.schedule.tick_s))):
                yield Send(after_s, station, district.offer(station, self._starts_at + after_s))
        after_s, cars = WARMING_S - 2, cycle(self._cars)
        while (after_s := after_s + random.expovariate(SHARE * len(self._cars))) < LONGEST_S:
            car = next(cars)
            send = signed(
                after_s, car, ListRequest(self._zone_of[car], CLOUDLET, self._nonces[car])
            )
            self._requests.add(send.packet)
            yield send
        layout = federation.layout
        encryptor = encryptor_for(layout.key, layout.ciphertext_count)
        one_visit = layout.plain_slots(np.ones((1, 1), np.int64))
        # The same from each, which saves the cloudlet nothing.
        upload = Upload(ROUND, 1, layout.encrypt_upload(one_visit, {}, encryptor))
        for car in self._few:
            yield signed(WARMING_S + RESTING_S + random.uniform(0, UPLOADING_S), car, upload)
            for after_s in self._every(CLAIM_EVERY_S):
                for zone in self._followed_by(car):
                    decoys = [claims.decoy_claim() for _ in range(CLAIMS_PER_MESSAGE)]
                    wrapped = claims.wrap(federation, car, CLOUDLET, decoys)
                    yield signed(after_s, car, Claims(zone, CLOUDLET, wrapped))

    @property
    def _elapsed_s(self) -> float:
        return time.perf_counter() - self._began_at

    def _hear(self, member: str, topic: str, payload: bytes) -> None:
        kind = wire.kind_of(topic)
        if kind == ListReply.KIND:
            asked_at = self._asked_at[member].popleft()
            self._latencies.append((asked_at, self._elapsed_s - asked_at))
            if len(self._latencies) % CHECK_EVERY == 0 and WARMING_S < asked_at < CLOSED_S:
                self._replies.append(payload)
        elif kind == Notice.KIND and member in self._syncs:
            due_s = self._elapsed_s + news_delay_s(len(self._federation.station))
            heapq.heappush(self._due, Send(due_s, member, self._syncs.pop(member)))
        self._heard[kind].add(member)

    def _play_until(self, is_done: Callable[[], bool]) -> float:
        """Requests leave on time, whether or not earlier ones have been answered."""
        while not is_done():
            assert self._elapsed_s < LONGEST_S + PATIENCE_S, "the cloudlet has fallen behind"
            while self._due and self._due[0].after_s <= self._elapsed_s:
                _, member, packet = heapq.heappop(self._due)
                if packet in self._requests:
                    self._asked_at[member].append(self._elapsed_s)
                self._stand_ins.send(member, packet)
            next_s = self._due[0].after_s if self._due else self._elapsed_s + POLL_S
            self._stand_ins.listen(self._hear, next_s - self._elapsed_s)
        return self._elapsed_s

    def _play_for(self, seconds: float) -> float:
        until_s = self._elapsed_s + seconds
        return self._play_until(lambda: self._elapsed_s >= until_s)

    def _skip(self, seconds: float) -> None:
        self._skipped_s += seconds
        self._district.clock.set_skipped(self._skipped_s)

    def _latencies_ms(self, from_s: float, to_s: float) -> np.ndarray:
        took_s = [each for asked_at, each in self._latencies if from_s <= asked_at < to_s]
        return 1000 * np.percentile(took_s, [50, 99, 100])

    def _spread_news(self, devices: list[str]) -> tuple[float, float]:
        """A notice like the cloudlet's own, which every device answers as an agent does."""
        district, now = self._district, time.time() + self._skipped_s
        paused_at = self._play_for(1)
        notices = {each: [(district.topic(Notice, "+"), 1)] for each in devices}
        self._stand_ins.subscribe(notices, self._hear)
        syncs = {d: district.packet(d, SyncRequest(CLOUDLET, 1, (), False), now) for d in devices}
        self._began_at += self._elapsed_s - paused_at
        from_s, self._syncs = self._play_for(1), syncs
        self._stand_ins.send(CLOUDLET, district.packet(CLOUDLET, Notice(3), now))
        return from_s, self._play_until(lambda: len(self._heard[SyncReply.KIND]) == len(devices))

    def measure(self) -> dict[str, str | float]:
        district, stand_ins, schedule = self._district, self._stand_ins, self._federation.schedule
        cloudlet = psutil.Process(district.cloudlet.process.pid)
        processes = (cloudlet, *cloudlet.children(), psutil.Process())

        def cpu_s() -> np.ndarray:
            return np.array([sum(each.cpu_times()[:2]) for each in processes])

        topics = self._topics()
        _, connecting_s = wall_timed(stand_ins.connect, [*topics, CLOUDLET])
        stand_ins.subscribe(topics, self._hear)
        self._due.extend(sorted(self._sends()))
        # Its pauses would count as the cloudlet's.
        gc.disable()
        self._skip(self._starts_at - time.time())
        self._began_at = time.perf_counter()
        resting_at, cpu_before_s = self._play_for(WARMING_S), cpu_s()
        round_at, resting_cpu = self._play_for(RESTING_S), (cpu_s() - cpu_before_s) / RESTING_S
        closed_at = self._play_until(lambda: len(self._heard[UploadStored.KIND]) == len(self._few))
        self._skip(schedule.settles_at(ROUND) - time.time() - self._skipped_s)
        while (status := district.cloudlet.status())["model_round"] != ROUND:
            self._play_for(POLL_S)
        published_at = self._elapsed_s
        assert self._due, "the round has outlasted the load"
        news_at, known_at = self._spread_news(list(topics))
        self._due.clear()
        self._play_until(lambda: not any(self._asked_at.values()))
        gc.enable()
        self._check(status)

        resting, in_round = (
            self._latencies_ms(*s) for s in ((resting_at, round_at), (round_at, published_at))
        )
        answered = sum(resting_at <= asked_at < round_at for asked_at, _ in self._latencies)
        memory_mb = [each.memory_info().rss / 1e6 for each in processes]
        return {
            "TLS connections": len(stand_ins),
            "Connecting them all, s": connecting_s,
            "Requests answered a second": answered / RESTING_S,
            "Latency at rest, median / p99 / most, ms": _joined(resting),
            "During the round": _joined(in_round),
            "  of which, from closing to the model": _joined(
                self._latencies_ms(closed_at, published_at)
            ),
            "Round over rest, median / p99": _joined((in_round / resting)[:2]),
            "While every device fetches the model": _joined(self._latencies_ms(news_at, known_at)),
            "From closing to the model, s": published_at - closed_at,
            "Until every device has it, s": known_at - news_at,
            "Cores at rest: cloudlet / Mosquitto / load": _joined(resting_cpu),
            "Resident MB at the end: cloudlet / Mosquitto": _joined(memory_mb[:2]),
        }

    def _check(self, status: dict[str, object]) -> None:
        assert status["cohorts"] == {str(ROUND): len(self._few)}
        assert not self._district.cloudlet.status()["dropped"], (
            self._district.cloudlet.log.read_text()
        )
        assert self._heard[ZoneChanges.KIND] == set(self._few)
        assert self._replies
        for payload in self._replies:
            reply = wire.verify(self._federation, ListReply, payload).message
            stations = self._federation.zone[reply.zone].stations
            assert len(packed_offers.unpack(reply.offers)) == len(stations)


def _joined(values: np.ndarray | list[float]) -> str:
    return " / ".join(map(figure, values))


def measure_load(district: District) -> dict[str, str | float]:
    with closing(StandIns(district.founding, district.broker)) as stand_ins:
        return Load(district, stand_ins).measure()
