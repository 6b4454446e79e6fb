"""A round on the ledger: opened, given one cohort, and ended by a model or by expiry."""

from functools import lru_cache
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from cloudlet.chain import battery_rules
from common.digests import DIGEST_BYTES
from common.federation import Cohort, Federation, ModelName, Progress, Round
from common.ledger import merkle
from common.ledger.transactions import (
    Action,
    CommitCohort,
    OpenRound,
    PublishBattery,
    PublishModel,
    RefusedError,
    RollBack,
    RoundAction,
    StartBattery,
    require,
)
from common.model.published import decode_model, model_digest
from common.sequences import chunks

# A car can reuse a visit only in the next round, so it needs to know of no earlier one.
KEPT_ROUNDS = 2
KEPT_MODELS = 4


# A roll is checked as it is mined, voted on and appended.
@lru_cache(maxsize=1)
def cohort_of(roll: bytes) -> Cohort:
    digests = chunks(roll, DIGEST_BYTES)
    return Cohort(merkle.Tree(digests).root, len(digests))


def require_annex(federation: Federation, action: Action, annex: bytes) -> None:
    """The annex must be just what the action names."""
    if isinstance(action, CommitCohort):
        most_bytes = federation.terms.max_cohort * DIGEST_BYTES
        require(len(annex) <= most_bytes, "the cohort is too large")
        is_rising = all(a < b for a, b in pairwise(chunks(annex, DIGEST_BYTES)))
        is_roll = is_rising and len(annex) % DIGEST_BYTES == 0
        require(is_roll and cohort_of(annex) == action.cohort, "the roll is not the cohort's")
    elif isinstance(action, PublishModel) and action.digest is not None:
        require(model_digest(annex) == action.digest, "the model does not match its hash")
        try:
            model = decode_model(federation.schema, annex)
        except ValueError:
            raise RefusedError("the model does not fit the schema") from None
        # Every car pays for these bytes.
        require(msgspec.msgpack.encode(model) == annex, "the model is padded")
        require(model.round == action.round, "the model is of another round")
    elif isinstance(action, StartBattery | PublishBattery):
        battery_rules.require_annex(action, annex)
    else:
        require(not annex, "a transaction has an annex that it does not name")


def _min_cohort(federation: Federation) -> int:
    """Half the expected turnout: were it fixed, the noise would grow with the fleet.

    Expected is the share of the fleet that last turned out. It falls by half a round at most, so
    that one outage does not bring a round of far too much noise.
    """
    expected = fleet_size = len(federation.vehicles)
    if federation.progress.rounds:
        last = federation.progress.rounds[-1]
        turnout = 2 * last.min_cohort if last.cohort is None else last.cohort.size
        expected = min(fleet_size, max(turnout, last.min_cohort) * fleet_size // last.fleet_size)
    return max(federation.terms.min_cohort, expected // 2)


def due_opening(federation: Federation, at: float) -> OpenRound | None:
    number, rounds = federation.schedule.open_round(at), federation.progress.rounds
    if number is None or (rounds and number <= rounds[-1].number):
        return None
    if len(federation.vehicles) < federation.terms.min_cohort:
        return None
    return OpenRound(number, federation.committee.epoch, _min_cohort(federation))


def is_cohort_due(federation: Federation, at: float) -> bool:
    current = federation.progress.round
    if current is None or current.cohort is not None:
        return False
    return at >= federation.schedule.settles_at(current.number)


def _with_round(progress: Progress, changed: Round) -> Progress:
    return replace(progress, rounds=(*progress.rounds[:-1], changed))


def ended(progress: Progress) -> Progress:
    current = progress.round
    return progress if current is None else _with_round(progress, replace(current, is_over=True))


def advanced(federation: Federation, action: RoundAction, at: float) -> Progress:
    progress, current = federation.progress, federation.progress.round
    if isinstance(action, OpenRound):
        require(action == due_opening(federation, at), "no such round is due")
        opened = Round(
            action.round,
            action.epoch,
            action.min_cohort,
            len(federation.vehicles),
            battery_model=next(reversed(progress.battery_lineage), None),
        )
        return replace(progress, rounds=(*ended(progress).rounds, opened)[-KEPT_ROUNDS:])
    if current is None or current.number != action.round:
        raise RefusedError(f"round {action.round} is not under way")
    if isinstance(action, CommitCohort):
        require(is_cohort_due(federation, at), "the round has its cohort, or is still open")
        is_too_small = action.cohort.size < current.min_cohort
        return _with_round(progress, replace(current, cohort=action.cohort, is_over=is_too_small))
    require(current.may_be_opened, "the round has no cohort")
    is_battery = isinstance(action, PublishBattery)
    require(current.trains_battery == is_battery, "the battery's verdict comes first, and once")
    if isinstance(action, PublishBattery):
        if action.digest is not None:
            models = (*progress.battery_models, ModelName(action.round, action.digest))
            progress = replace(progress, battery_models=models[-KEPT_MODELS:])
        return _with_round(progress, replace(current, battery_verdict=action.verdict))
    if action.digest is not None:
        models = (*progress.models, ModelName(action.round, action.digest))
        progress = replace(progress, models=models[-KEPT_MODELS:])
    return ended(progress)


def _battery_called_off(progress: Progress) -> Progress:
    """Its updates are of a model that is no longer in use."""
    current = progress.round
    if current is None or not current.trains_battery:
        return progress
    return _with_round(progress, replace(current, battery_verdict="called-off"))


def battery_started(progress: Progress, action: StartBattery) -> Progress:
    last = 0 if progress.battery_start is None else progress.battery_start.number
    require(action.start.number == last + 1, "another battery model was started meanwhile")
    return _battery_called_off(replace(progress, battery_start=action.start, battery_models=()))


def rolled_back(progress: Progress, action: RollBack) -> Progress:
    if progress.battery_models[-1:] == (action.model,):
        return _battery_called_off(replace(progress, battery_models=progress.battery_models[:-1]))
    require(progress.models[-1:] == (action.model,), "that is not the model in use")
    return replace(progress, models=progress.models[:-1])
