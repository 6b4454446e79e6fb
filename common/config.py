"""Loading a daemon's TOML config, and the federation and key files that it points to."""

import ipaddress
import tomllib
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

from common.errors import InputError
from common.federation import Federation
from common.identity import Identity
from common.site import Record

MAX_CONFIG_BYTES = 1024 * 1024
MAX_JSON_BYTES = 64 * 1024 * 1024

T = TypeVar("T")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class BrokerConfig(Record, frozen=True):
    host: Annotated[str, Meta(pattern=r"\A[0-9A-Za-z_:][0-9A-Za-z_.:-]{0,252}\Z")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 1883
    # Setting `ca_file` turns TLS on; the other two add a client certificate.
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    keepalive_s: Annotated[int, Meta(ge=5, le=65535)] = 60

    def __post_init__(self) -> None:
        if self.ca_file is None and not is_loopback(self.host):
            raise ValueError("a broker that is not on loopback needs TLS: set `ca_file`")
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("`cert_file` and `key_file` go together")
        if self.cert_file is not None and self.ca_file is None:
            raise ValueError("`cert_file` needs `ca_file`")


class DaemonConfig(Record, frozen=True, kw_only=True, tag_field="role"):
    """Relative paths start from the config file's folder."""

    federation_file: Path
    key_file: Path
    state_file: Path
    socket_file: Path
    broker: BrokerConfig = BrokerConfig()

    @property
    def role(self) -> str:
        return str(self.__struct_config__.tag)


class Membership(NamedTuple):
    federation: Federation
    identity: Identity


def _read(path: Path, max_bytes: int) -> bytes:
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
        document = tomllib.loads(_read(path, MAX_CONFIG_BYTES).decode("utf-8-sig"))
        return msgspec.convert(document, config_type, dec_hook=resolve)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise explain(path, error) from None


def load_json(path: Path, record_type: type[T]) -> T:
    try:
        return msgspec.json.decode(_read(path, MAX_JSON_BYTES), type=record_type)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise explain(path, error) from None


def load_membership(config: DaemonConfig) -> Membership:
    federation = load_json(config.federation_file, Federation)
    identity = load_json(config.key_file, Identity)
    if config.key_file.stat().st_mode & 0o077:
        raise InputError(f"{config.key_file}: others can read this key; run chmod 600 on it")
    enrolled_as, member = federation.members.get(identity.id, (None, None))
    if member is None or member.verify_key != identity.public.verify_key:
        raise InputError(f"{config.key_file}: this key is not in {config.federation_file}")
    if enrolled_as != config.role:
        raise InputError(
            f"{config.key_file}: this is the key of a {enrolled_as}, not a {config.role}"
        )
    return Membership(federation, identity)
