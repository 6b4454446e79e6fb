"""The API for the driver's page and for head units: the control socket's requests, over HTTP."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from agent.inputs.events import (
    AskAuditLog,
    AskHealth,
    ClaimStation,
    Preferences,
    Reading,
    Recommend,
)
from agent.vehicle.core import VehicleCore
from common.control import Request, Status, decode_request
from common.geo import Located
from common.shell import Shell
from common.site import Record
from common.web.app import Page, body_of, json_response

# Enough to show where a federation is, to a driver whose car has given no position.
MAX_LANDMARKS = 500


class ClaimState(Record, frozen=True):
    station_id: str
    arrives_at: float
    # False until it has left, on the next tick.
    is_sent: bool


class CarState(Record, frozen=True, kw_only=True):
    now: float
    online: bool
    reading: Reading | None
    claim: ClaimState | None
    has_tank: bool
    has_battery_model: bool
    uses_road_server: bool
    value_of_time_per_hour: float
    navigation: str


def car_state(core: VehicleCore) -> CarState:
    adviser, claimer = core.adviser, core.adviser.claimer
    claim = None
    if (chosen := claimer.chosen) is not None:
        claim = ClaimState(chosen.station, chosen.claim.arrives_at, chosen == claimer.announced)
    return CarState(
        now=core.context.now,
        online=core.context.online_since is not None,
        reading=adviser.reading,
        claim=claim,
        has_tank=core.car.tank is not None,
        has_battery_model=core.battery is not None,
        uses_road_server=adviser.roads.ask is not None,
        value_of_time_per_hour=adviser.value_of_time_per_hour,
        navigation=adviser.preferences.navigation,
    )


def _landmarks(core: VehicleCore) -> list[dict[str, float]]:
    stations: list[Located] = list(core.context.federation.station.values())
    some = stations[:: 1 + len(stations) // MAX_LANDMARKS]
    return [{"latitude": each.latitude, "longitude": each.longitude} for each in some]


def driver_page(shell: Shell) -> Page:
    core = shell.core
    assert isinstance(core, VehicleCore)

    def asking(kind: type[Request]) -> Handler:
        async def answer(request: web.Request) -> web.Response:
            asked = decode_request(await body_of(request) or b"{}", kind)
            return json_response(await shell.answer(asked))

        return answer

    def showing(view: Callable[[VehicleCore], Any]) -> Handler:
        async def answer(_: web.Request) -> web.Response:
            core.context.now = shell.clock()
            return json_response(view(core))

        return answer

    routes = [
        web.get("/api/car", showing(car_state)),
        web.get("/api/landmarks", showing(_landmarks)),
        web.get("/api/status", asking(Status)),
        web.get("/api/battery", asking(AskHealth)),
        web.get("/api/audit", asking(AskAuditLog)),
        web.post("/api/recommend", asking(Recommend)),
        web.post("/api/claim", asking(ClaimStation)),
        web.post("/api/preferences", asking(Preferences)),
    ]
    return Page(Path(__file__).with_name("static"), routes)
