"""Whether a round promises what a device demands. If not, it is refused, with no latch."""

from functools import lru_cache

from agent.audit.checks import Fault
from agent.config import PrivacyDemands
from common.battery.training_terms import FEWEST_STEPS, NOISE_MULTIPLIER, TrainingTerms
from common.model import privacy


@lru_cache(maxsize=16)
def station_refusal(terms: privacy.Terms, demands: PrivacyDemands) -> Fault | None:
    noise = terms.noise_multiplier
    if not privacy.meets(noise_multiplier=noise, epsilon=demands.epsilon, delta=demands.delta):
        epsilon = privacy.epsilon_for(noise_multiplier=noise, delta=demands.delta)
        cause = f"promises epsilon {epsilon:.3g}, and this device demands {demands.epsilon}"
    elif terms.min_cohort < demands.min_cohort:
        cause = f"opens cohorts of {terms.min_cohort}, under {demands.min_cohort}"
    elif terms.max_visits > demands.max_visits:
        cause = f"takes {terms.max_visits} visits per car, over {demands.max_visits}"
    else:
        return None
    return Fault("terms", f"the round {cause}")


def battery_refusal(terms: TrainingTerms) -> Fault | None:
    if terms.noise_multiplier < NOISE_MULTIPLIER:
        return Fault(
            "terms",
            f"the ledger asks for noise {terms.noise_multiplier:g}, under {NOISE_MULTIPLIER}",
        )
    if terms.steps < FEWEST_STEPS:
        return Fault("terms", f"the ledger asks for {terms.steps} steps, under {FEWEST_STEPS}")
    return None
