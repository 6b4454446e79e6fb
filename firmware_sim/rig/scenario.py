"""A scenario: who is on the bench, and the steps that are played. docs/rig.md has the keys."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from common.config import load_config
from common.errors import InputError
from common.members import Id
from common.model.privacy import SMALLEST_COHORT
from common.site import Latitude, Longitude, Money, Name, PowerKw, Record

MAX_DEVICES = 50
SHIPPED = Path(__file__).with_name("scenarios")

Place = tuple[Latitude, Longitude]
Share = Annotated[float, Meta(ge=0, le=1)]
Minutes = Annotated[float, Meta(gt=0, le=366 * 24 * 60)]
Count = Annotated[int, Meta(ge=1, le=16)]
FaultKind = Literal[
    "bus_silence",
    "bad_frames",
    "lost_fix",
    "power_cut",
    "clock_jump",
    "broker_loss",
    "full_disk",
    "back_office_down",
]


class Host(Record, frozen=True):
    """Another machine, which has the command installed."""

    # Is given one shell command as its last argument, as `ssh HOST` is.
    via: Annotated[tuple[str, ...], Meta(min_length=1)]
    # Where the rig's chargers reach it.
    address: Name = "127.0.0.1"
    program: Name = "cloudletchain"
    # Real CAN: this machine's interface, and the one on that machine that it is wired to.
    can: tuple[Name, Name] | None = None


class Vehicle(Record, frozen=True, kw_only=True):
    id: Id
    at: Place
    charge_level: Share = 0.5
    health: Annotated[float, Meta(ge=0.7, le=1)] = 0.95
    celsius: Annotated[float, Meta(ge=-20, le=50)] = 20.0
    # With it, the car is a hybrid.
    fuel_level: Share | None = None
    gps: Literal["nmea", "gpsd"] = "nmea"
    host: Host | None = None


class Station(Record, frozen=True, kw_only=True):
    name: Id
    at: Place
    kind: Literal["charger", "fuel"] = "charger"
    # Chargers of two connectors each, or pairs of pumps.
    units: Count = 1
    power_kw: PowerKw = 50.0
    price: Money | None = None
    ocpp: Literal["1.6", "2.0.1"] = "1.6"
    host: Host | None = None


class Action(Record, frozen=True, kw_only=True, tag_field="do"):
    pass


class Activity(Action, frozen=True, kw_only=True):
    # By default, all of them.
    vehicles: tuple[Id, ...] = ()
    # If not, the next steps come while it goes on.
    wait: bool = True


class Drive(Activity, frozen=True, kw_only=True, tag="drive"):
    to: Id | Place
    speed_kmh: Annotated[float, Meta(ge=10, le=150)] = 60.0


class Charge(Activity, frozen=True, kw_only=True, tag="charge"):
    to_level: Annotated[float, Meta(gt=0, le=0.95)] = 0.8


class Refuel(Activity, frozen=True, kw_only=True, tag="refuel"):
    to_level: Share = 1.0


class Wait(Action, frozen=True, kw_only=True, tag="wait"):
    """Without minutes, until every car has finished what it is doing."""

    minutes: Minutes | None = None


class FinishRound(Action, frozen=True, kw_only=True, tag="finish_round"):
    pass


class SetPrice(Action, frozen=True, kw_only=True, tag="set_price"):
    of: Id
    price: Money


class Fault(Action, frozen=True, kw_only=True, tag="fault"):
    kind: FaultKind
    of: Id
    # For a jump of the clock. Without it, the clock goes to 1970.
    by_s: Annotated[float, Meta(ge=-1e9, le=1e9)] | None = None

    def __post_init__(self) -> None:
        if self.by_s is not None and self.kind != "clock_jump":
            raise ValueError("`by_s` is only for a `clock_jump`")


class Mend(Action, frozen=True, kw_only=True, tag="mend"):
    kind: FaultKind
    of: Id


Question = Literal["status", "recommend", "health", "audit_log", "hardware"]


class Expect(Action, frozen=True, kw_only=True, tag="expect"):
    of: Id
    ask: Question = "status"
    # Keys and indexes into the answer, with dots between.
    value: str = ""
    equals: bool | float | str | list[str] | None = field(default=None, name="is")
    between: tuple[float, float] | None = None
    has: str | None = None
    # Part of the error with which the question is turned down.
    refused: str | None = None
    # In real seconds. By default, the scenario's patience.
    within_s: Annotated[float, Meta(ge=0.1, le=3600)] | None = None

    def __post_init__(self) -> None:
        tests = (self.equals, self.between, self.has, self.refused)
        if sum(each is not None for each in tests) != 1:
            raise ValueError("give one of `is`, `between`, `has` and `refused`")
        if "" in (self.has, self.refused):
            raise ValueError("an empty `has` or `refused` would match anything")


Step = Drive | Charge | Refuel | Wait | FinishRound | SetPrice | Fault | Mend | Expect


class Scenario(Record, frozen=True, kw_only=True):
    format: Literal[1]
    cloudlets: Annotated[int, Meta(ge=1, le=10)] = 1
    tick_s: Annotated[float, Meta(ge=0.05, le=30)] = 0.25
    round_days: Annotated[float, Meta(gt=0, le=366)] = 1.0
    # This machine, as the others reach it.
    address: Name = "127.0.0.1"
    # How long anything may take, in real seconds, before it has failed.
    patience_s: Annotated[float, Meta(ge=0.1, le=3600)] = 90.0
    vehicles: Annotated[tuple[Vehicle, ...], Meta(max_length=MAX_DEVICES)] = ()
    # Enrolled and never started, as no round opens for a fleet of under five.
    spare_vehicles: Annotated[int, Meta(ge=0, le=MAX_DEVICES)] = 0
    stations: Annotated[tuple[Station, ...], Meta(max_length=MAX_DEVICES)] = ()
    steps: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        names = [
            *self.cloudlet_ids,
            *self.spare_ids,
            *(v.id for v in self.vehicles),
            *(s.name for s in self.stations),
        ]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two members are named {twice[0]}")
        for number, step in enumerate(self.steps, 1):
            try:
                self.require_playable(step)
            except InputError as error:
                raise ValueError(f"step {number}: {error}") from None

    @property
    def cloudlet_ids(self) -> list[str]:
        return [f"cloudlet-{number + 1}" for number in range(self.cloudlets)]

    @property
    def spare_ids(self) -> list[str]:
        return [f"spare-{number + 1}" for number in range(self.spare_vehicles)]

    @property
    def remote(self) -> list[str]:
        cars = [vehicle.id for vehicle in self.vehicles if vehicle.host]
        return cars + [station.name for station in self.stations if station.host]

    def require_playable(self, step: Step) -> None:
        cars = [vehicle.id for vehicle in self.vehicles]
        stations = [station.name for station in self.stations]
        chargers = [station.name for station in self.stations if station.kind == "charger"]
        everyone = [*cars, *stations, *self.cloudlet_ids]
        local = [name for name in everyone if name not in self.remote]
        victims: dict[FaultKind, list[str]] = {
            "power_cut": everyone,
            "clock_jump": local,
            "full_disk": local,
            "broker_loss": self.cloudlet_ids,
            "back_office_down": chargers,
        }
        match step:
            case Fault() | Mend():
                _require_among([step.of], victims.get(step.kind, cars))
            case Expect():
                is_general = step.ask in ("status", "hardware")
                _require_among([step.of], everyone if is_general else [*cars, *stations])
            case FinishRound() if len(cars) + self.spare_vehicles < SMALLEST_COHORT:
                raise InputError(f"a round needs {SMALLEST_COHORT} cars; see `spare_vehicles`")
            case SetPrice():
                _require_among([step.of], [name for name in stations if name not in chargers])
            case Refuel():
                hybrids = [each.id for each in self.vehicles if each.fuel_level is not None]
                _require_among(step.vehicles or cars, hybrids)
            case Activity():
                _require_among(step.vehicles, cars)
                if isinstance(step, Drive) and isinstance(step.to, str):
                    _require_among([step.to], stations)


def _require_among(names: "list[str] | tuple[str, ...]", allowed: list[str]) -> None:
    for name in (name for name in names if name not in allowed):
        raise InputError(f"it cannot take {name}, only: {', '.join(allowed) or 'nobody'}")


def load_scenario(path: Path) -> Scenario:
    """A bare name is that of a shipped one."""
    shipped = SHIPPED / f"{path}.toml"
    is_shipped = len(path.parts) == 1 and not path.exists() and shipped.exists()
    scenario: Scenario = load_config(shipped if is_shipped else path, Scenario)
    return scenario
