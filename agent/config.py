"""What a vehicle's or a station's owner sets."""

from pathlib import Path
from typing import Annotated, cast

from msgspec import Meta

from agent.inputs.car.config import CanInput, GpsInput
from agent.inputs.ocpp.config import OcppInput
from agent.inputs.site.config import SiteInputs
from common.battery import training_terms
from common.battery.pack import DEFAULT_END_OF_LIFE, EndOfLife, Pack
from common.config import DaemonConfig
from common.endpoints import require_safe_url
from common.model import privacy
from common.offers import DEFAULT_VALUE_OF_TIME_PER_HOUR
from common.site import Fuel, Money, Name, Plug, PowerKw, Product, Record, Site

# Mains voltage and a car's sensors each vary by some percent.
OVER_NAMEPLATE = 1.1


class PrivacyDemands(Record, frozen=True):
    """The least that a round must promise. A config file can only make it stricter."""

    epsilon: Annotated[float, Meta(gt=0, le=privacy.DEFAULT_EPSILON)] = privacy.DEFAULT_EPSILON
    delta: Annotated[float, Meta(ge=1e-10, le=privacy.DEFAULT_DELTA)] = privacy.DEFAULT_DELTA
    min_cohort: Annotated[int, Meta(ge=privacy.SMALLEST_COHORT)] = privacy.SMALLEST_COHORT
    max_visits: Annotated[int, Meta(ge=1, le=privacy.DEFAULT_MAX_VISITS)] = (
        privacy.DEFAULT_MAX_VISITS
    )
    # For one window of the battery's signals, over all rounds.
    battery_epsilon: Annotated[float, Meta(gt=0, le=training_terms.DEFAULT_EPSILON)] = (
        training_terms.DEFAULT_EPSILON
    )


class Battery(Pack, frozen=True):
    end_of_life: EndOfLife = DEFAULT_END_OF_LIFE
    # Only where the `train` extra is installed.
    trains: bool = True


class Tank(Record, frozen=True):
    litres: Annotated[float, Meta(ge=1, le=2000)]
    litres_per_km: Annotated[float, Meta(ge=0.005, le=1)]
    fuels: Annotated[tuple[Fuel, ...], Meta(min_length=1)]


class Car(Record, frozen=True):
    battery_kwh: Annotated[float, Meta(ge=0.1, le=2000)]
    # Each inlet, and the most power that the car takes through it.
    plugs: dict[Plug, PowerKw]
    kwh_per_km: Annotated[float, Meta(ge=0.01, le=5)] = 0.17
    tank: Tank | None = None
    # Restricted sites that this car may use, by their `access`.
    access: tuple[Name, ...] = ()
    reserve_km: Annotated[float, Meta(ge=0, le=1000)] = 10.0
    target_charge_level: Annotated[float, Meta(gt=0, le=1)] = 0.8
    value_of_time_per_hour: Money = DEFAULT_VALUE_OF_TIME_PER_HOUR

    def __post_init__(self) -> None:
        if not self.plugs and self.tank is None:
            raise ValueError("a car needs a plug or a tank")

    def inlet_kw(self, product: Product) -> float | None:
        return self.plugs.get(cast("Plug", product.name))

    def connector_for(self, site: Site, peak_kw: float) -> tuple[float, float] | None:
        """The kW of the slowest connector there, and of its inlet, that could give that power."""
        products = (product for bank in site.banks for product in bank.products)
        pairs = ((product.power_kw, self.inlet_kw(product)) for product in products)
        able = ((a, b) for a, b in pairs if a and b and peak_kw <= OVER_NAMEPLATE * min(a, b))
        return min(able, default=None)

    def may_enter(self, site: Site) -> bool:
        access = site.access.casefold()
        return access == "public" or access in map(str.casefold, self.access)

    def takes(self, product: Product) -> bool:
        return product.name in self.plugs or (
            self.tank is not None and product.name in self.tank.fuels
        )


class RoadsConfig(Record, frozen=True):
    osrm_url: str
    profile: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9]{1,40}\Z")] = "driving"
    timeout_s: Annotated[float, Meta(ge=0.05, le=30)] = 2.0
    # For a server whose certificate the system does not trust.
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        require_safe_url("osrm_url", self.osrm_url, "http://127.0.0.1:5000")


class VehicleConfig(DaemonConfig, frozen=True, kw_only=True, tag="vehicle"):
    car: Car
    battery: Battery | None = None
    can: CanInput | None = None
    gps: GpsInput | None = None
    roads: RoadsConfig | None = None
    privacy: PrivacyDemands = PrivacyDemands()


class StationConfig(DaemonConfig, frozen=True, kw_only=True, tag="station"):
    site: Site
    ocpp: OcppInput | None = None
    inputs: SiteInputs = SiteInputs()
    privacy: PrivacyDemands = PrivacyDemands()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ocpp is not None:
            self.ocpp.require_fit(self.site)
