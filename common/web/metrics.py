"""Prometheus metrics. Each is a figure from the daemon's status, so the two cannot disagree."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from common.latencies import BOUNDS_S, Latencies
from common.version import VERSION

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
PREFIX = "cloudletchain_"
# A histogram also counts, and so one of claims or visits would show when each was made.
SHOWN_LATENCIES = ("recommend", "status", "tick_delay")

Shown = Mapping[str, Any]


class Figure(NamedTuple):
    # One that ends in `_total` is a counter.
    name: str
    # Keys joined by dots. `{label}` stands for every key. A list counts as its length.
    path: str
    meaning: str


FIGURES = (
    Figure("brokers_connected", "brokers", "Brokers that it is connected to"),
    Figure("ledger_height", "height", "The last final block that it knows"),
    Figure("model_round", "model_round", "The round of the station model in use"),
    Figure("certificate_days", "certificate_days", "Days until its certificate expires"),
    Figure("dropped_messages_total", "dropped.{reason}", "Messages that were refused"),
    Figure("outbox_messages", "outbox.messages", "Messages held on disk"),
    Figure("outbox_bytes", "outbox.bytes", "Their size"),
    Figure("outbox_age_seconds", "outbox.oldest_s", "The age of the oldest of them"),
    Figure("outbox_shed_total", "outbox.shed", "Messages lost to a full outbox"),
    Figure("audit_blocked", "audit.is_blocked", "1 while a failed audit blocks uploads"),
    Figure("audit_failures_total", "audit.failed", "Audits that failed"),
    Figure("audit_passes_total", "audit.passed", "Audits that passed"),
    Figure("sensor_age_seconds", "inputs.age_s.{signal}", "Since the car last gave a signal"),
    Figure("input_age_seconds", "inputs.{input}.age_s", "Since a site's input last worked"),
    Figure("chargers_connected", "ocpp.chargers_connected", "Chargers on the proxy"),
    Figure("uploads_total", "privacy.uploads", "Uploads made"),
    Figure("visit_epsilon", "privacy.epsilon_per_visit", "Privacy spent on one visit"),
    Figure("all_visits_epsilon", "privacy.epsilon_all_visits", "And on all visits at once"),
    Figure("battery_epsilon", "battery.epsilon_spent", "Spent on the most used battery window"),
    Figure("battery_epsilon_limit", "battery.epsilon_limit", "The budget of each window"),
    Figure("peer_height", "peers.{peer}", "The height of each cloudlet that is heard"),
    Figure("has_quorum", "has_quorum", "1 while enough cloudlets are heard to make a block"),
    Figure("pooled_transactions", "pooled", "Transactions that wait for a block"),
    Figure("held_uploads", "uploads", "Uploads held for the open round"),
    Figure("reported_devices", "devices.reported", "Devices that it has ever had a report from"),
    Figure("blocked_devices", "devices.blocked", "Devices whose uploads a failed audit blocks"),
)


def _values(at: Any, keys: list[str], labels: list[str]) -> Iterator[tuple[list[str], float]]:
    if not keys:
        yield labels, len(at) if isinstance(at, list) else float(at)
    elif isinstance(at, dict):
        key, *rest = keys
        is_label = key.startswith("{")
        for name in at if is_label else [key]:
            if at.get(name) is not None:
                yield from _values(at[name], rest, [*labels, name] if is_label else labels)


def _family(figure: Figure, status: Shown) -> Metric:
    keys = figure.path.split(".")
    kind = CounterMetricFamily if figure.name.endswith("_total") else GaugeMetricFamily
    labels = [key.strip("{}") for key in keys if key.startswith("{")]
    family = kind(PREFIX + figure.name, figure.meaning, labels=labels)
    for values, value in _values(status, keys, []):
        family.add_metric(values, value)
    return family


class _Snapshot(Collector):
    def __init__(self, status: Shown, latencies: Latencies) -> None:
        self._status = status
        self._latencies = latencies

    def collect(self) -> Iterator[Metric]:
        info = GaugeMetricFamily(f"{PREFIX}info", "Who it is", labels=["member", "version"])
        info.add_metric([self._status["id"], VERSION], 1)
        yield info
        families = (_family(figure, self._status) for figure in FIGURES)
        yield from (family for family in families if family.samples)
        times = HistogramMetricFamily(f"{PREFIX}latency_seconds", "Time taken", labels=["of"])
        for name in filter(self._latencies.tallies.__contains__, SHOWN_LATENCIES):
            tally = self._latencies.tallies[name]
            buckets = zip(map(floatToGoString, BOUNDS_S), accumulate(tally.counts), strict=True)
            times.add_metric([name], list(buckets), tally.total_s)
        yield times


def exposition(status: Shown, latencies: Latencies) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Snapshot(status, latencies))
    ProcessCollector(registry=registry)
    return generate_latest(registry)
