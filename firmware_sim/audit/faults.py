"""The drill's faults. Each is of a kind that has been reported against a real DP library."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from agent.audit.gate import Draft
from agent.vehicle.draft import draft_upload
from common.crypto.noise import standard_normal, uniform
from common.federation import Federation
from common.model.schema import Floats

BATCH_SIZE = 16
SEED_REUSED = "a seed reused after a restart"
LOOSE_CLIPPING = "clipping 10 % loose"
BATCH_CLIPPING = "clipping per batch"
BARE_TENSOR = "one small tensor left bare"
ONE_KEY = "one key for every tensor"
NO_SAMPLING = "every window in every step"
BYTES_CHANGED = "bytes changed after the audit"
# These two are refused, and must not latch.
BUDGET_SPENT = "budget spent"
WEAK_ROUND = "a round that asks for less noise"

# From the sizes of the tensors and the deviation that is wanted, to noise in units of the latter.
Noise = Callable[[Sequence[int], float], Floats]
Drafter = Callable[..., Draft]


def _each_value(change: Callable[[Floats], Floats]) -> Noise:
    return lambda tensors, _: change(standard_normal(sum(tensors)))


def _laplace(normal: Floats) -> Floats:
    values: Floats = np.sign(normal) * np.log(uniform(len(normal))) / np.sqrt(2)
    return values


def seeded() -> Noise:
    """Sound within one run of the program, and the same in the next."""
    generator = np.random.default_rng(42)
    return lambda tensors, _: generator.standard_normal(sum(tensors))


def one_key(tensors: Sequence[int], _: float) -> Floats:
    stream = standard_normal(max(tensors))
    return np.concatenate([stream[:size] for size in tensors])


def bare_tensor(tensors: Sequence[int], _: float) -> Floats:
    is_kept = np.arange(len(tensors)) != np.argmin(tensors)
    return np.where(np.repeat(is_kept, tensors), standard_normal(sum(tensors)), 0.0)


# These fit either model.
NOISES: dict[str, Noise] = {
    "no noise": _each_value(np.zeros_like),
    "noise divided by the batch size": _each_value(lambda normal: normal / BATCH_SIZE),
    "variance used as deviation": lambda tensors, deviation: (
        deviation * standard_normal(sum(tensors))
    ),
    "0.1 % of coordinates bare": _each_value(
        lambda normal: normal * (np.arange(len(normal)) % 1000 > 0)
    ),
    "uniform noise": _each_value(lambda normal: (uniform(len(normal)) - 0.5) * np.sqrt(12)),
    "Laplace noise": _each_value(_laplace),
    "an offset": _each_value(lambda normal: normal + 0.06),
    "NaN": _each_value(lambda normal: np.append(normal[:-1], np.nan)),
}


def drafting_with(noise: Noise) -> Drafter:
    def draft(federation: Federation, *arguments: object) -> Draft:
        spoiled: Drafter = partial(
            draft_upload, source=lambda count: noise([count], federation.share_deviation)
        )
        return spoiled(federation, *arguments)

    return draft


def _changing(change: Callable[[Federation, Draft], Draft]) -> Drafter:
    sound: Drafter = draft_upload
    return lambda federation, *arguments: change(federation, sound(federation, *arguments))


def _with_loose_row(federation: Federation, draft: Draft) -> Draft:
    schema, rows = federation.schema, np.zeros((1, draft.rows.shape[1]), np.int64)
    rows[0, 0] = 1.1 * schema.block("vehicle").clip_norm * 2**schema.fraction_bits
    return replace(draft, rows=np.concatenate([draft.rows, rows]))


DRAFTERS: dict[str, Drafter] = {
    **{name: drafting_with(noise) for name, noise in NOISES.items()},
    LOOSE_CLIPPING: _changing(_with_loose_row),
}
