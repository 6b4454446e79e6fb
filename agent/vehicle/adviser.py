"""Answers the driver: the ranked list from here or from another place, and the claim on a stop."""

from collections.abc import Callable, Iterable

from msgspec import UNSET
from msgspec.structs import asdict, replace

from agent.config import Car
from agent.inputs.events import Navigation, Plan, Preferences, Reading, Recommend
from agent.models import Models
from agent.vehicle.claims import Claimer
from agent.vehicle.history import CarHistory
from agent.vehicle.lists import Lists
from agent.vehicle.ranking import RankedList, Ranker
from agent.vehicle.roads import Drives, Question, Roads, Source
from common.context import Context
from common.errors import InputError
from common.geo import Located
from common.messages import Offer
from common.site import Record
from common.wire import Signed

# Zones are followed for this long after the car or a plan was last among them. It is two ticks or
# more, so a claim leaves in time, and a car on a border does not fetch its lists again and again.
# A claim does not hold its zone for longer, as that would show a cloudlet where the claim is.
LINGER_S = 60.0
# The car's own, and a few plans'.
MAX_PLACES_FOLLOWED = 4
FROM_HERE = Recommend()


class Preferred(Record, frozen=True):
    value_of_time_per_hour: float | None = None
    navigation: Navigation = "geo"


class Adviser:
    def __init__(
        self,
        context: Context,
        car: Car,
        history: CarHistory,
        models: Models,
        lists: Lists,
        battery_health: Callable[[], float | None] | None,
    ) -> None:
        self.claimer = Claimer(context, lists)
        self.roads = Roads()
        self._context = context
        self._car = car
        self._history = history
        self._models = models
        self._lists = lists
        self._battery_health = battery_health
        self._preferences = context.state.table("preferences", Preferred)
        # Each with its time. Never stored, so the state file holds no route.
        self._reading: tuple[Reading, float] | None = None
        self._recent_zones: dict[tuple[str, ...], float] = {}

    @property
    def preferences(self) -> Preferred:
        return self._preferences.get("driver") or Preferred()

    def prefer(self, changes: Preferences) -> None:
        given = {name: value for name, value in asdict(changes).items() if value is not UNSET}
        self._preferences["driver"] = replace(self.preferences, **given)

    @property
    def value_of_time_per_hour(self) -> float:
        preferred = self.preferences.value_of_time_per_hour
        return self._car.value_of_time_per_hour if preferred is None else preferred

    @property
    def reading(self) -> Reading | None:
        """None once it is too old to use."""
        if self._reading is None:
            return None
        reading, at = self._reading
        return reading if abs(self._context.now - at) <= reading.lifetime_s else None

    def _zones_around(self, place: Located) -> tuple[str, ...]:
        federation = self._context.federation
        if not federation.station:
            return ()
        home = federation.zone[federation.zone_of[federation.atlas.nearest(place).id]]
        return tuple(sorted((home.id, *home.neighbours)))

    def _with_recent(self, *wanted: tuple[str, ...]) -> list[str]:
        now, recent = self._context.now, self._recent_zones
        for zones in filter(None, wanted):
            recent.pop(zones, None)
            recent[zones] = now
        newest = list(recent.items())[-MAX_PLACES_FOLLOWED:]
        self._recent_zones = {zones: at for zones, at in newest if abs(now - at) <= LINGER_S}
        return [zone for zones in self._recent_zones for zone in zones]

    def _require_fuel_level(self, reading: Reading, what: str) -> None:
        if self._car.tank is not None and reading.fuel_level is None:
            raise InputError(f"this car has a tank, so a {what} needs its `fuel_level`")

    def take(self, reading: Reading) -> None:
        self._require_fuel_level(reading, "reading")
        self._reading = (reading, self._context.now)
        if self._lists.feeds:
            self._lists.follow(self._with_recent(self._zones_around(reading)))

    def _as_planned(self, plan: Plan, own: Reading | None) -> Reading:
        given = {name: value for name, value in asdict(plan).items() if value is not None}
        if own is None and plan.charge_level is None:
            raise InputError("the car's charge level is not known, so a plan needs `charge_level`")
        # The traffic here says nothing of the traffic there.
        planned = Reading(**given) if own is None else replace(own, speed_kmh=None, **given)
        self._require_fuel_level(planned, "plan")
        return planned

    def _origin(self, asked: Recommend) -> Reading:
        # A request's own reading holds for it, though a newer may have come while it waited.
        own = asked.reading or self.reading
        if asked.plan is not None:
            return self._as_planned(asked.plan, own)
        if own is None:
            raise InputError(
                "no recent position and charge level: send a reading first, "
                "or see `agent status` for the age of each input"
            )
        return own

    def _follow(self, origin: Reading, zones: tuple[str, ...]) -> None:
        """These, which lie around `origin`, and the car's own."""
        own = self.reading
        own_zones = () if own is None or own is origin else self._zones_around(own)
        self._lists.want(self._with_recent(own_zones, zones))

    def _drives(self, origin: Located, offers: Iterable[Signed[Offer]]) -> tuple[Drives, Source]:
        sites = {each.sender: each.message.site for each in offers}
        return self.roads.drives(Question(origin, sites, self._context.now))

    def readiness(self, asked: Recommend) -> Callable[[], bool]:
        """Gives a test of whether all that the list needs has come, which also sends for it."""
        followed: tuple[str, ...] | None = None

        def is_ready() -> bool:
            nonlocal followed
            # They change as the car moves, and as the ledger is read: a new car knows of none.
            zones = self._zones_around(origin := self._origin(asked))
            if zones != followed:
                self._follow(origin, followed := zones)
            is_live = self._lists.are_live(zones)
            return is_live and self._drives(origin, self._lists.offers(zones))[1] != "pending"

        return is_ready

    def recommend(self, asked: Recommend = FROM_HERE) -> RankedList:
        """Its reading, if it has one, must have been taken."""
        reading = self._origin(asked)
        self._follow(reading, zones := self._zones_around(reading))
        if self._battery_health is not None:
            reading = replace(reading, battery_health=self._battery_health())
        if (value_of_time_per_hour := asked.value_of_time_per_hour) is None:
            value_of_time_per_hour = self.value_of_time_per_hour
        offers = list(self._lists.offers(zones))
        drives, source = self._drives(reading, offers)
        ranker = Ranker(
            car=replace(self._car, value_of_time_per_hour=value_of_time_per_hour),
            reading=reading,
            history=self._history,
            schema=self._context.federation.schema,
            theta=self._models.theta,
            model_round=self._models.round,
            now=self._context.now,
            signed_offers=offers,
            claimed=self.claimer.announced if asked.plan is None else None,
            drives=drives,
        )
        return ranker.rank(live=self._lists.are_live(zones), roads=source)

    def claim(self, station: str | None) -> None:
        entry = None
        if station is not None:
            if self._context.online_since is None:
                raise InputError("the agent has no network, so it cannot send a claim")
            entry = next((e for e in self.recommend().ranked if e.station_id == station), None)
            if entry is None:
                raise InputError(f"{station} is not in this car's ranked list")
        elif self.claimer.announced is not None and self._reading is not None:
            # Claims travel only while lists are followed, which a long drive outlasts.
            self._lists.want(self._with_recent(self._zones_around(self._reading[0])))
        self.claimer.claim(entry)
