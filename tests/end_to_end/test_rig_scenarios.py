from typing import get_args

import pytest

from firmware_sim.rig.scenario import SHIPPED, Fault, FaultKind, load_scenario
from tests.support.mosquitto import require_mosquitto

SCENARIOS = sorted(SHIPPED.glob("*.toml"))


# tests/test_readme.py runs that one.
@pytest.mark.parametrize("name", [path.stem for path in SCENARIOS if path.stem != "end-to-end"])
def test_a_shipped_scenario_passes(rig, name):
    require_mosquitto()
    rig.start(name)
    assert rig.ask("van-1", "hardware")["crashes"] == 0


def test_every_fault_has_a_scenario():
    steps = (step for path in SCENARIOS for step in load_scenario(path).steps)
    assert {step.kind for step in steps if isinstance(step, Fault)} == {*get_args(FaultKind)}
