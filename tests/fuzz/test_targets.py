"""The fuzzing targets still reach what they are for. This needs no atheris."""

from contextlib import suppress
from random import Random

import pytest

from tests.fuzz.forms import Mutator
from tests.fuzz.target import NAMES, Target


@pytest.mark.parametrize("name", NAMES)
def test_every_seed_is_accepted(name, tmp_path):
    for decoder in Target(name).decoders:
        assert decoder.seeds
        for seed in decoder.seeds:
            decoder.check(seed, tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_each_form_can_change_its_seeds(name):
    """The worker falls back on flipping bytes, so a broken form would go unnoticed there."""
    target = Target(name)
    mutator = Mutator(Random(0), target.words, lambda content: content + b"1")

    def changes(form, seed):
        with suppress(Exception):
            return form(seed, mutator) != seed

    for _, form, seeds in target.decoders:
        assert all(any(changes(form, seed) for _ in range(100)) for seed in seeds)
