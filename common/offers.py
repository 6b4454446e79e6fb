"""Reading an offer: whether it may be believed, its wait, and what a stop there costs."""

import math

import numpy as np

from common.errors import BadMessageError
from common.federation import Federation
from common.messages import OFFER_LIFETIME_S, WAIT_STEP_MIN, WAIT_STEPS, Offer
from common.site import Product, Record, Site
from common.wire import Signed

DEFAULT_VALUE_OF_TIME_PER_HOUR = 15.0


def require_enrolled_site(federation: Federation, signed: Signed[Offer]) -> None:
    if signed.message.zone != federation.zone_of[signed.sender]:
        raise BadMessageError("unexpected", "its station is in another zone")
    if signed.message.site.kind != federation.station[signed.sender].kind:
        raise BadMessageError("unexpected", "its station is enrolled as another kind")


def is_live(signed: Signed[Offer], now: float) -> bool:
    return now < signed.sent_at + OFFER_LIFETIME_S


def queue_wait_min(offer: Offer, bank: int, arrives_at: float, *, claimed: bool = False) -> float:
    """The wait behind running visits and claims. If `claimed`, one of those is our own."""
    waits = offer.banks[bank].waits_min.ljust(WAIT_STEPS, b"\0")
    steps = (arrives_at - offer.waits_from) / 60 / WAIT_STEP_MIN
    if not claimed and steps <= WAIT_STEPS - 1:
        return float(np.interp(steps, range(WAIT_STEPS), list(waits)))
    # Take the last forecast from before the arrival, and let that queue drain.
    last = min(max(math.ceil(steps) - 1, 0), WAIT_STEPS - 1)
    return max(0.0, waits[last] - max(0.0, steps - last) * WAIT_STEP_MIN)


class Costs(Record, frozen=True):
    """One stop's cost by cause, in the federation's currency."""

    energy: float
    fees: float
    parking: float
    driving: float
    waiting: float
    service: float

    @property
    def total(self) -> float:
        return self.energy + self.fees + self.parking + self.driving + self.waiting + self.service


def stop_costs(
    site: Site,
    product: Product,
    *,
    amount: float,
    drive_min: float,
    wait_min: float,
    service_min: float,
    value_of_time_per_hour: float,
) -> Costs:
    per_min = value_of_time_per_hour / 60
    return Costs(
        energy=amount * product.price,
        fees=site.visit_fee,
        parking=site.parking_per_hour * (wait_min + service_min) / 60,
        driving=drive_min * per_min,
        waiting=wait_min * per_min,
        service=service_min * per_min,
    )
