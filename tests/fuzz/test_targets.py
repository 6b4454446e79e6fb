"""The fuzzing targets still reach what they are for. This needs no atheris."""

import pytest

from tests.fuzz.target import NAMES, Target


@pytest.mark.parametrize("name", NAMES)
def test_every_seed_is_accepted(name, tmp_path):
    target = Target(name)
    for decoder in target.decoders:
        assert decoder.seeds
        for seed in decoder.seeds:
            decoder.check(seed, tmp_path)
