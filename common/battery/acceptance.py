"""The test that a round's model has to pass before it goes on the ledger."""

import numpy as np

from common.battery.health import HealthModel
from common.battery.published import CheckSet
from common.battery.training_terms import TrainingTerms

# However many rounds pass, it may slip by so many margins from the operator's model.
MARGINS_IN_ALL = 8


def excess_error(
    new: HealthModel, last: HealthModel, first: HealthModel, checks: CheckSet, terms: TrainingTerms
) -> float:
    """Above 0 if `new` does worse. Noise alone, or a fleet unlike the check set, costs a little."""
    margin = terms.check_margin
    bars = np.minimum(
        last.errors_on(checks) + margin, first.errors_on(checks) + MARGINS_IN_ALL * margin
    )
    return float((new.errors_on(checks) - bars).max())
