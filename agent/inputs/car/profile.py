"""A vehicle profile: which of a DBC file's signals carries each quantity, and how."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from agent.inputs.car.config import CanInput
from common.config import load_config
from common.site import Name, Record

Quantity = Literal[
    "current_a",
    "voltage_v",
    "charge_level",
    "battery_health",
    "battery_temperature_c",
    "outside_temperature_c",
    "speed_kmh",
    "fuel_level",
    "plugged",
]
REQUIRED: tuple[Quantity, ...] = ("current_a", "voltage_v", "charge_level")
# Beyond these a value is a glitch, or a placeholder that the profile does not know.
CREDIBLE: dict[Quantity, tuple[float, float]] = {
    "current_a": (-3000, 3000),
    "voltage_v": (6, 1500),
    "charge_level": (0, 1),
    "battery_health": (0.3, 1.2),
    "battery_temperature_c": (-39, 90),
    "outside_temperature_c": (-60, 60),
    "speed_kmh": (0, 400),
    "fuel_level": (0, 1),
    "plugged": (0, 255),
}
SHIPPED = Path(__file__).with_name("profiles")

Finite = Annotated[float, Meta(ge=-1e12, le=1e12)]


class Source(Record, frozen=True):
    signal: Name
    # Needed only where several messages have a signal of that name.
    message: Name | None = None
    # Applied after the DBC file's own. A negative one turns the sign.
    scale: Finite = 1.0
    offset: Finite = 0.0
    # Values, as the DBC file gives them, that mean "not known".
    placeholders: tuple[Finite, ...] = ()


class Profile(Record, frozen=True):
    format: Literal[1]
    signals: dict[Quantity, Source]

    def __post_init__(self) -> None:
        if missing := [each for each in REQUIRED if each not in self.signals]:
            raise ValueError(f"`signals` lacks {', '.join(missing)}")


def profile_path(config: CanInput) -> Path:
    return config.profile_file or SHIPPED / f"{config.profile}.toml"


def load_profile(config: CanInput) -> Profile:
    profile: Profile = load_config(profile_path(config), Profile)
    return profile
