"""Mosquitto's config and access list, from the ledger and from what each message declares.

A client's name is its certificate's. Nothing rests on the broker alone: messages are signed end to
end. The access list keeps members from reading what is not theirs, and from overwriting it.
"""

import os
from collections.abc import Iterable, Iterator

from common import pki, wire
from common.brokers import Broker
from common.federation import Federation
from common.inbox import MAX_MESSAGES
from common.kinds import MESSAGE_KINDS
from common.members import GUEST, OPERATOR, Role
from common.messages import KIB, Message
from common.mqtt import PUBLISHES_IN_FLIGHT

DEVICES: tuple[Role, ...] = ("vehicle", "station")
# For a client that has stopped reading. Two of the largest messages, for each of a few kinds.
MAX_QUEUED_BYTES = 256 * 1024 * 1024


def _filter(federation: Federation, kind: type[Message], field: str, name: str) -> str:
    """The kind's topics that have `name` in this field, if they have such a field."""
    levels = (
        name if level == field else "+" if "{" in level else level
        for level in kind.ADDRESS.split("/")
    )
    return wire.topic(federation.id, kind, "/".join(levels))


def _rights(federation: Federation, roles: Iterable[Role], name: str) -> Iterator[str]:
    for kind in MESSAGE_KINDS.values():
        if {*roles} & {*kind.SENDERS}:
            yield f"write {_filter(federation, kind, '{sender}', name)}"
        if {*roles} & {*kind.READERS}:
            yield f"read {_filter(federation, kind, '{m.to}', name)}"


def access_list(federation: Federation, cloudlets: Iterable[str], muted: Iterable[str] = ()) -> str:
    """Devices share patterns, as Mosquitto takes quadratic time to load a list of users."""
    lines = [f"pattern {right}" for right in _rights(federation, DEVICES, "%u")]
    users: dict[str, Role] = {OPERATOR: "operator", **dict.fromkeys(cloudlets, "cloudlet")}
    for name, role in users.items():
        lines += ["", f"user {name}", *(f"topic {r}" for r in _rights(federation, [role], name))]
    lines += ["", f"user {GUEST}", *(f"topic {r}" for r in _rights(federation, ["guest"], GUEST))]
    # Patterns hold for every user, so a guest has to be denied them.
    lines += [f"topic deny {right.split()[1]}" for right in _rights(federation, DEVICES, "+")]
    for name in dict.fromkeys([*federation.barred, *muted]):
        lines += ["", f"user {name}", "topic deny #"]
    return "\n".join([*lines, ""])


def _config(listen: Broker) -> str:
    largest = max(kind.MAX_BYTES for kind in MESSAGE_KINDS.values())
    # Started by root, it would turn into a user who cannot read its key.
    user = "user root\n" if os.geteuid() == 0 else ""
    return f"""# Generated: changes are overwritten. Run it from this folder.
{user}allow_anonymous false
acl_file acl
persistence false
# Its only warnings are for the patterns that every device may read.
log_type error
log_timestamp false

# Without this, each small message waits some 40 ms for an acknowledgement.
set_tcp_nodelay true
max_packet_size {largest + KIB}
max_queued_messages {MAX_MESSAGES}
max_inflight_messages {PUBLISHES_IN_FLIGHT}
max_queued_bytes {MAX_QUEUED_BYTES}

listener {listen.port} {listen.host}
cafile root.pem
certfile certificate.pem
keyfile certificate.pem
require_certificate true
use_identity_as_username true
"""


def broker_files(
    federation: Federation,
    listen: Broker,
    credential: pki.Credential,
    owner: str | None = None,
    muted: Iterable[str] = (),
) -> dict[str, bytes]:
    """`owner` is the cloudlet beside it, which may not yet have read of its own enrolment."""
    cloudlets = [*federation.roster.cloudlet, *filter(None, [owner])]
    return {
        "mosquitto.conf": _config(listen).encode(),
        "acl": access_list(federation, cloudlets, muted).encode(),
        "root.pem": pki.certificate_pem(federation.root_certificate),
        "certificate.pem": credential.pem(),
    }
