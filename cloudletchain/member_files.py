"""Writes a founded federation out as one self-contained folder for each member."""

import os
import shutil
import tempfile
from pathlib import Path

import msgspec
import tomli_w

from agent.config import Car, PrivacyDemands
from common.config import BrokerConfig
from common.errors import InputError
from common.founding import Founding

# A common electric car, for its owner to correct.
STARTER_CAR = Car(battery_kwh=60.0, plugs={"ccs2": 100.0, "type2": 11.0})


def _without_none(value: object) -> object:
    """TOML has no null; a missing key means the same."""
    if isinstance(value, dict):
        return {key: _without_none(each) for key, each in value.items() if each is not None}
    return [_without_none(each) for each in value] if isinstance(value, list | tuple) else value


def _config_text(founding: Founding, member: str, broker: BrokerConfig) -> str:
    role, _ = founding.federation.members[member]
    config = {
        "role": role,
        "federation_file": "federation.json",
        "key_file": "key.json",
        "state_file": "state.sqlite",
        "socket_file": "control.sock",
        "broker": {
            "host": broker.host,
            "port": broker.port,
            "ca_file": broker.ca_file and "ca.pem",
        },
        "car": STARTER_CAR if role == "vehicle" else None,
        "site": founding.sites.get(member),
        "privacy": None if role == "cloudlet" else PrivacyDemands(),
    }
    document = _without_none(msgspec.to_builtins(config))
    assert isinstance(document, dict)
    return tomli_w.dumps(document)


def _write_all(founding: Founding, broker: BrokerConfig, folder: Path) -> None:
    public = folder / "federation.json"
    public.write_bytes(msgspec.json.format(msgspec.json.encode(founding.federation)))
    for member, identity in founding.identities.items():
        home = folder / member
        home.mkdir(mode=0o700)
        # Links, since a copy for each member would grow with the square of the fleet.
        os.link(public, home / public.name)
        (home / "key.json").touch(mode=0o600)
        (home / "key.json").write_bytes(msgspec.json.encode(identity))
        (home / "config.toml").write_text(_config_text(founding, member, broker), encoding="utf-8")
        if broker.ca_file is not None:
            shutil.copyfile(broker.ca_file, home / "ca.pem")


def write_member_files(founding: Founding, broker: BrokerConfig, folder: Path) -> dict[str, str]:
    """All or nothing. Returns each member's config file."""
    try:
        folder.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.absolute().parent) as scratch:
            (draft := Path(scratch, "federation")).mkdir(mode=0o700)
            _write_all(founding, broker, draft)
            draft.rename(folder)
    except OSError as error:
        culprit = broker.ca_file if error.filename == str(broker.ca_file) else folder
        raise InputError(f"{culprit}: {error.strerror}") from None
    return {member: str(folder / member / "config.toml") for member in founding.identities}
