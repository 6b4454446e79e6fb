"""Is anything wrong? A `bad` problem has stopped some of the service, and a `fair` one may yet."""

from collections.abc import Iterator, Sequence
from typing import Literal

from cloudlet.page.overview import Overview
from cloudlet.page.survey import QUIET_AFTER_S
from common.context import Context
from common.renewal import RENEW_WITH_SHARE_LEFT
from common.schedule import DAY_S
from common.site import Record
from common.web.health import problems_in

# Heartbeats and offers come once a tick, so a cloudlet that has just connected has none yet.
LISTENING_TICKS = 3
# A heartbeat can be a tick old, in which a busy ledger makes a few blocks.
BEHIND_BLOCKS = 30
OVERDUE_TICKS = 60
NAMES_SHOWN = 5


class Problem(Record, frozen=True):
    level: Literal["bad", "fair"]
    text: str
    # The part of the page that says more.
    link: str | None = None


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _named(members: Sequence[str]) -> str:
    more = f" and {len(members) - NAMES_SHOWN} more" if len(members) > NAMES_SHOWN else ""
    return ", ".join(members[:NAMES_SHOWN]) + more


def _of_this_cloudlet(context: Context, seen: Overview) -> Iterator[Problem]:
    for text in problems_in(seen.status):
        yield Problem("bad", text[0].upper() + text[1:])
    overdue_days = RENEW_WITH_SHARE_LEFT / 2 * context.federation.certificate_lifetime_s / DAY_S
    if 0 < (days := seen.status.get("certificate_days", 0)) < overdue_days:
        yield Problem("fair", f"Its certificate has not been renewed, and has {days:.0f} days left")
    if not seen.status["is_validator"]:
        yield Problem("fair", "This cloudlet is not a validator, so it serves no zone")


def _of_cloudlets(seen: Overview) -> Iterator[Problem]:
    if seen.committee.heard < seen.committee.needed:
        yield Problem("bad", "Too few of the committee are heard to open a round's sum")
    if seen.zones_unserved:
        zones = _counted(seen.zones_unserved, "zone", "zones")
        yield Problem("bad", f"No cloudlet is heard that serves {zones}")
    if unheard := [peer.id for peer in seen.peers if peer.is_validator and not peer.is_heard]:
        yield Problem("fair", f"No heartbeat from {_named(unheard)}")
    heights = {peer.id: peer.height for peer in seen.peers if peer.height is not None}
    least = max(heights.values(), default=0) - BEHIND_BLOCKS
    if behind := [peer for peer, height in heights.items() if height < least]:
        yield Problem("fair", f"The ledger is behind on {_named(behind)}")


def _of_stations(context: Context, seen: Overview) -> Iterator[Problem]:
    if silent := seen.stations["silent"]:
        stations = _counted(silent, "station is", "stations are")
        yield Problem("fair", f"{stations} making no offers", "stations?state=silent")
    # A parked car is quiet as a matter of course. A station never should be.
    for state, words in (("quiet", "stopped reporting"), ("unheard", "never reported")):
        count = sum(n for each, n in seen.devices["station"].items() if each == state)
        if count and context.online_for(QUIET_AFTER_S / context.federation.schedule.tick_s):
            stations = _counted(count, "station has", "stations have")
            yield Problem("fair", f"{stations} {words}", f"devices?role=station&state={state}")


def _of_learning(context: Context, seen: Overview) -> Iterator[Problem]:
    if blocked := sum(counts["blocked"] for counts in seen.devices.values()):
        devices = _counted(blocked, "device", "devices")
        yield Problem("bad", f"A failed audit blocks {devices}", "devices?state=blocked")
    progress, schedule = context.federation.progress, context.federation.schedule
    for last in progress.rounds[-1:]:
        overdue_at = schedule.settles_at(last.number) + OVERDUE_TICKS * schedule.tick_s
        if not last.is_over and seen.now > overdue_at:
            yield Problem("fair", f"Round {last.number} has closed, and has no model yet", "rounds")
        elif last.is_over and seen.status["model_round"] != last.number:
            yield Problem("fair", f"Round {last.number} left no model in use", "rounds")


def problems(context: Context, seen: Overview) -> list[Problem]:
    """The worst first."""
    found = [*_of_this_cloudlet(context, seen), *_of_learning(context, seen)]
    if context.online_for(LISTENING_TICKS):
        found += [*_of_cloudlets(seen), *_of_stations(context, seen)]
    return sorted(found, key=lambda problem: problem.level != "bad")
