"""Loading a daemon's TOML config, and the files that it points to."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from common.brokers import Address, Broker
from common.errors import InputError
from common.identity import Identity
from common.ledger.blocks import Genesis
from common.members import Id
from common.outbox import DEFAULT_OUTBOX_MB
from common.pki import Credential
from common.site import Record
from common.web.config import WebConfig

MAX_CONFIG_BYTES = 1024 * 1024
MAX_GENESIS_BYTES = 4 * 1024 * 1024


class MemberConfig(Record, frozen=True, kw_only=True, tag_field="role"):
    """Relative paths start from the config file's folder."""

    genesis_file: Path
    key_file: Path
    brokers: Annotated[dict[Id, Address], Meta(min_length=1)]

    def __post_init__(self) -> None:
        self.configured_brokers()

    @property
    def role(self) -> str:
        return str(self.__struct_config__.tag)

    def configured_brokers(self) -> dict[str, Broker]:
        return {name: Broker.at(address) for name, address in self.brokers.items()}


class DaemonConfig(MemberConfig, frozen=True, kw_only=True):
    certificate_file: Path
    state_file: Path
    socket_file: Path
    keepalive_s: Annotated[int, Meta(ge=5, le=65535)] = 60
    outbox_mb: Annotated[float, Meta(ge=2, le=4096)] = DEFAULT_OUTBOX_MB
    web: WebConfig | None = None


class Membership(NamedTuple):
    genesis: Genesis
    identity: Identity
    credential: Credential


def read_file(path: Path, max_bytes: int = MAX_CONFIG_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 20} MiB")
    return content


def explain(source: object, error: Exception) -> InputError:
    cause = str(error).replace("`$.", "`").replace(" - at ", ", at ")
    return InputError(f"{source}: {cause}")


def load_config(path: Path, config_type: Any) -> Any:
    """`config_type` may be a union of configs, which the file's `role` chooses between."""

    def resolve(expected: type, value: object) -> Path:
        if not isinstance(value, str) or "\0" in value:
            raise TypeError("Expected a path")
        return path.parent / value

    try:
        document = tomllib.loads(read_file(path).decode("utf-8-sig"))
        return msgspec.convert(document, config_type, dec_hook=resolve)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise explain(path, error) from None


def read_secret(path: Path) -> bytes:
    content = read_file(path)
    if path.stat().st_mode & 0o077:
        raise InputError(f"{path}: others can read this key; run chmod 600 on it")
    return content


def load_identity(path: Path) -> Identity:
    try:
        return msgspec.json.decode(read_secret(path), type=Identity)
    except ValueError as error:
        raise explain(path, error) from None


def load_credential(path: Path) -> Credential:
    try:
        return Credential.from_pem(read_secret(path))
    except ValueError:
        raise InputError(f"{path}: it does not hold a key and its certificate, in PEM") from None


def load_genesis(path: Path) -> Genesis:
    try:
        return Genesis(read_file(path, MAX_GENESIS_BYTES))
    except ValueError as error:
        raise explain(f"{path}: not a genesis block that this release reads", error) from None


def load_membership(config: DaemonConfig) -> Membership:
    genesis, identity = load_genesis(config.genesis_file), load_identity(config.key_file)
    credential = load_credential(config.certificate_file)
    if not credential.names(identity.id):
        raise InputError(f"{config.certificate_file}: it is not a certificate of {identity.id}")
    # As of its last day: one that has expired may only mean that the clock is not set yet.
    root, last_day = genesis.federation.root_certificate, credential.expires_at - 1
    if not credential.is_valid(root, identity.id, None, last_day):
        raise InputError(f"{config.certificate_file}: it is from another federation")
    return Membership(genesis, identity, credential)
