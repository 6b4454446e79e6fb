"""A member's folder: its config, its keys and the genesis block."""

from collections.abc import Mapping

import msgspec
import tomli_w

from agent.config import Car, PrivacyDemands
from common.brokers import Broker, is_loopback
from common.members import Role
from common.site import Site

CONFIG = "config.toml"
GENESIS = "genesis.msgpack"
KEY = "key.json"
CERTIFICATE = "certificate.pem"
ROOT = "root-key.pem"
LEDGER = "ledger.sqlite"
WEB_PORTS = {"vehicle": 8810, "station": 8820, "cloudlet": 8830}

# A common electric car, for its owner to correct.
STARTER_CAR = Car(battery_kwh=60.0, plugs={"ccs2": 100.0, "type2": 11.0})


def _without_none(value: object) -> object:
    """TOML has no null; a missing key means the same."""
    if isinstance(value, dict):
        return {key: _without_none(each) for key, each in value.items() if each is not None}
    return [_without_none(each) for each in value] if isinstance(value, list | tuple) else value


def listener_for(broker: Broker) -> Broker:
    """Its public address may be a router's, so it listens on every interface of that family."""
    if is_loopback(broker.host):
        return broker
    return Broker("::" if ":" in broker.host else "0.0.0.0", broker.port)


def config_text(
    role: Role,
    brokers: Mapping[str, Broker],
    own: Broker | None = None,
    site: Site | None = None,
    place: int = 0,
) -> bytes:
    """Founders each have a `place`, from 1, so that they can be tried on one machine."""
    config: dict[str, object] = {"role": role, "genesis_file": GENESIS, "key_file": KEY}
    if role == "operator":
        config["root_file"] = ROOT
    else:
        config |= {
            "certificate_file": CERTIFICATE,
            "state_file": "state.sqlite",
            "socket_file": "control.sock",
        }
    is_device = role in ("vehicle", "station")
    config |= {
        "ledger_file": None if is_device else LEDGER,
        "brokers": {name: str(broker) for name, broker in brokers.items()},
        "mosquitto": own and {"folder": "mosquitto", "listen": str(listener_for(own))},
        "web": None if role == "operator" else {"listen": f"127.0.0.1:{WEB_PORTS[role] + place}"},
        "car": STARTER_CAR if role == "vehicle" else None,
        "site": site,
        "privacy": PrivacyDemands() if is_device else None,
    }
    document = _without_none(msgspec.to_builtins(config))
    assert isinstance(document, dict)
    return tomli_w.dumps(document).encode()
