"""The manual names every command, option, config key, event and message."""

import re
from typing import get_args

import msgspec
import pytest
import typer

from agent.audit.log import AuditLog
from agent.battery.report import HealthReport
from agent.config import StationConfig, VehicleConfig
from agent.inputs.car.profile import Profile
from agent.station.core import StationCore
from agent.vehicle.core import VehicleCore
from agent.vehicle.ranking import RankedList
from cloudlet.config import CloudletConfig
from cloudletchain.cli import app
from cloudletchain.operator.config import OperatorConfig
from common.battery.prediction import Prediction
from common.kinds import MESSAGE_KINDS
from common.web.metrics import FIGURES
from firmware_sim.audit.drill import DrillResult
from firmware_sim.demo.run import DemoResult
from firmware_sim.fit.run import FitResult
from firmware_sim.rig.scenario import Scenario, load_scenario
from tests.support import REPOSITORY

REFERENCE = (REPOSITORY / "docs" / "reference.md").read_text()
# Each input's keys are listed beside what they do.
INPUT_PAGES = ("vehicle-inputs.md", "ocpp.md", "site-inputs.md", "driver-page.md", "monitoring.md")
LOOK_UP = REFERENCE + "".join(
    page.read_text() for page in REPOSITORY.glob("docs/*.md") if page.name in INPUT_PAGES
)


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def test_every_command_is_listed_with_its_options():
    for name, command in commands(typer.main.get_command(app)):
        row = next(line for line in REFERENCE.splitlines() if f"`{name}`" in line.split(" | ")[0])
        options = {option for each in command.params for option in each.opts if option[0] == "-"}
        assert set(re.findall(r"`(--[\w-]+)`", row)) == options, name


def test_every_key_event_and_message_is_listed():
    requests = get_args(VehicleCore.REQUESTS | StationCore.REQUESTS)
    _, types = msgspec.json.schema_components(
        [VehicleConfig, StationConfig, CloudletConfig, OperatorConfig, *requests],
        schema_hook=lambda _: {"type": "string"},
    )
    names = {key for each in types.values() for key in each["properties"]}
    names |= {request.__struct_config__.tag for request in requests} | MESSAGE_KINDS.keys()
    names |= {
        key
        for each in (
            DemoResult,
            FitResult,
            RankedList,
            Prediction,
            HealthReport,
            AuditLog,
            DrillResult,
        )
        for key in each.__struct_fields__
    }
    assert [name for name in names if not re.search(rf"`\[?([\w.]+\.)?{name}]?`", LOOK_UP)] == []


@pytest.mark.parametrize(
    "page", [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_and_module_names_lead_somewhere(page):
    text = page.read_text()
    linked = [page.parent / target for target in re.findall(r"]\((?!http)([^)#]+)", text)]
    named = [REPOSITORY / path for path in re.findall(r"`(\w+/[\w/]+\.py)`", text)]
    assert [path for path in linked + named if not path.exists()] == []


def test_every_key_of_a_scenario_and_a_profile_is_listed():
    for kind, page in ((Scenario, "rig.md"), (Profile, "vehicle-inputs.md")):
        text, (_, types) = (
            (REPOSITORY / "docs" / page).read_text(),
            msgspec.json.schema_components([kind]),
        )
        keys = {key for each in types.values() for key in each["properties"]}
        assert [key for key in keys if not re.search(rf"[`[]{key}[`\]]|\b{key} = ", text)] == []


def test_every_metric_is_listed():
    page = (REPOSITORY / "docs" / "monitoring.md").read_text()
    assert [each.name for each in FIGURES if f"`{each.name}`" not in page] == []


def test_the_readme_leads_to_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [p.name for p in REPOSITORY.glob("docs/*.md") if f"(docs/{p.name}" not in readme] == []


def test_the_manuals_scenario_loads(write):
    example = re.search(r"```toml\n(.*?)```", (REPOSITORY / "docs/rig.md").read_text(), re.S)[1]
    assert len(load_scenario(write(example, name="example.toml")).steps) == 4
