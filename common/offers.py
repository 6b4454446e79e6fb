"""Reading an offer: whether it may be believed, its wait, and what a stop there costs."""

import math

from common.claims import Claim
from common.errors import BadMessageError
from common.federation import Federation
from common.messages import OFFER_LIFETIME_S, WAIT_STEP_MIN, WAIT_STEPS, Offer
from common.site import Product, Record, Site
from common.wire import Signed

DEFAULT_VALUE_OF_TIME_PER_HOUR = 15.0


def require_enrolled_kind(federation: Federation, signed: Signed[Offer]) -> None:
    if signed.message.site.kind != federation.station[signed.sender].kind:
        raise BadMessageError("unexpected", "its station is enrolled as another kind")


def is_live(signed: Signed[Offer], now: float) -> bool:
    return now < signed.sent_at + OFFER_LIFETIME_S


def _drained(offer: Offer, bank: int, step: int, arrives_at: float) -> float:
    """What is left, by `arrives_at`, of the wait forecast for an earlier step."""
    waits = offer.banks[bank].waits_min.ljust(WAIT_STEPS, b"\0")
    later_min = (arrives_at - offer.waits_from) / 60 - step * WAIT_STEP_MIN
    return max(0.0, waits[step] - max(0.0, later_min))


def queue_wait_min(offer: Offer, bank: int, arrives_at: float) -> float:
    """The wait behind running visits and claims."""
    if not offer.banks[bank].waits_min:
        return 0.0
    steps = (arrives_at - offer.waits_from) / 60 / WAIT_STEP_MIN
    if steps > WAIT_STEPS - 1:
        return _drained(offer, bank, WAIT_STEPS - 1, arrives_at)
    waits = offer.banks[bank].waits_min.ljust(WAIT_STEPS, b"\0")
    step, share = divmod(max(0.0, steps), 1)
    before, after = waits[int(step)], waits[min(int(step) + 1, WAIT_STEPS - 1)]
    return before + share * (after - before)


def wait_for_claim_min(offer: Offer, claim: Claim) -> float:
    """The wait for the car whose claim this is, which must not queue behind itself."""
    step_before = math.ceil((claim.arrives_at - offer.waits_from) / 60 / WAIT_STEP_MIN) - 1
    if step_before < 0:
        # The car is overdue, so even the first forecast has its own visit in it.
        return max(0.0, _drained(offer, claim.bank, 0, offer.waits_from) - claim.service_min)
    return _drained(offer, claim.bank, min(step_before, WAIT_STEPS - 1), claim.arrives_at)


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
        fees=site.visit_fee + site.service_per_hour * service_min / 60,
        parking=site.parking_per_hour * (wait_min + service_min) / 60,
        driving=drive_min * per_min,
        waiting=wait_min * per_min,
        service=service_min * per_min,
    )
