"""The first screen's figures: the cloudlets, the committee, and counts of everything else."""

from collections import Counter
from typing import Any

from cloudlet.core import CloudletCore
from cloudlet.page.survey import DeviceRole, DeviceState, StationState, Survey
from common.site import Record


class Peer(Record, frozen=True, kw_only=True):
    id: str
    is_heard: bool
    height: int | None
    is_validator: bool
    is_on_committee: bool
    zones: int


class Headcount(Record, frozen=True):
    heard: int
    members: int
    needed: int


class CurrentRound(Record, frozen=True):
    round: int
    min_cohort: int
    # Those that this cloudlet holds.
    uploads: int
    closes_at: float
    has_cohort: bool


class Overview(Record, frozen=True, kw_only=True):
    now: float
    # When stations and devices were counted.
    surveyed_at: float
    status: dict[str, Any]
    peers: list[Peer]
    validators: Headcount
    committee: Headcount
    key_epoch: int
    zones: int
    zones_served: int
    # Those of which no server is heard.
    zones_unserved: int
    stations: Counter[StationState]
    devices: dict[DeviceRole, Counter[DeviceState]]
    versions: Counter[str]
    round: CurrentRound | None
    next_round_at: float


def _current_round(core: CloudletCore) -> CurrentRound | None:
    federation = core.context.federation
    if (current := federation.progress.round) is None:
        return None
    closes_at, has_cohort = federation.schedule.closes_at(current.number), bool(current.cohort)
    return CurrentRound(
        current.number, current.min_cohort, len(core.uploads), closes_at, has_cohort
    )


def overview(core: CloudletCore, survey: Survey) -> Overview:
    federation, now = core.context.federation, core.context.now
    roster, committee, schedule = federation.roster, federation.committee, federation.schedule
    status: dict[str, Any] = core.status()
    # Thousands of names, in a large federation.
    del status["zones"]
    heights = status["peers"] | {status["id"]: status["height"]}
    teams = Counter(zone.servers for zone in survey.zones)
    peers = [
        Peer(
            id=each.id,
            is_heard=each.id in heights,
            height=heights.get(each.id),
            is_validator=each.is_registered,
            is_on_committee=each.id in committee.members,
            zones=sum(count for team, count in teams.items() if each.id in team),
        )
        for each in roster.cloudlets
    ]
    validators, holders = roster.validators.keys(), committee.members
    return Overview(
        now=now,
        surveyed_at=survey.at,
        status=status,
        peers=peers,
        validators=Headcount(len(validators & heights), len(validators), roster.quorum),
        committee=Headcount(len(heights.keys() & holders), len(holders), 2 * committee.faults + 1),
        key_epoch=committee.epoch,
        zones=len(survey.zones),
        zones_served=sum(count for team, count in teams.items() if status["id"] in team),
        zones_unserved=sum(n for team, n in teams.items() if heights.keys().isdisjoint(team)),
        stations=survey.station_counts,
        devices=survey.device_counts,
        versions=survey.versions,
        round=_current_round(core),
        next_round_at=schedule.opens_at(max(0, schedule.period(now))),
    )
