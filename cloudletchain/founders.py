"""Writes a new federation out as one folder for the operator, and one for each cloudlet."""

import time
from pathlib import Path

import msgspec

from cloudlet.broker.files import broker_files
from cloudletchain import member_files as files
from common import pki
from common.brokers import Broker
from common.federation import Federation
from common.founding import Founding
from common.members import OPERATOR, SHARED_BROKER
from common.network import brokers_of
from common.private_files import new_folder, write_private


def write_all(folder: Path, contents: dict[str, bytes]) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    for name, content in contents.items():
        write_private(folder / name, content)


def shared_broker_files(
    federation: Federation, root: pki.Credential, at: Broker
) -> dict[str, bytes]:
    """Its certificate is long-lived, as no daemon of ours is there to renew it."""
    credential = pki.make_credential(
        root, SHARED_BROKER, host=at.host, now=time.time(), lifetime_s=pki.AUTHORITY_LIFETIME_S / 3
    )
    return broker_files(federation, files.listener_for(at), credential)


def _folder_of(founding: Founding, member: str, brokers: dict[str, Broker]) -> dict[str, bytes]:
    federation, own = founding.federation, brokers.get(member)
    contents = {
        files.GENESIS: founding.genesis.body,
        files.KEY: msgspec.json.encode(founding.identities[member]),
    }
    if member == OPERATOR:
        config = files.config_text("operator", brokers)
        return contents | {files.CONFIG: config, files.ROOT: founding.root.pem()}
    place = {each: at for at, each in enumerate(federation.roster.cloudlet, 1)}.get(member, 0)
    contents[files.CONFIG] = files.config_text("cloudlet", brokers, own, place=place)
    host, lifetime_s = federation.roster.host_of(member), federation.certificate_lifetime_s
    credential = pki.make_credential(
        founding.root, member, host=host, now=time.time(), lifetime_s=lifetime_s
    )
    return contents | {files.CERTIFICATE: credential.pem()}


def write_founders(founding: Founding, shared: Broker | None, folder: Path) -> dict[str, str]:
    """All or nothing. Returns each one's config file."""
    federation = founding.federation
    brokers = brokers_of(federation.roster, {SHARED_BROKER: shared} if shared else {})
    with new_folder(folder) as draft:
        for member in founding.identities:
            write_all(draft / member, _folder_of(founding, member, brokers))
        if shared is not None and shared.uses_tls:
            write_all(draft / "broker", shared_broker_files(federation, founding.root, shared))
    return {member: str(folder / member / files.CONFIG) for member in founding.identities}
