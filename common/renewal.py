"""Renews a member's certificate, with a new key. The old one stays until the new one has worked."""

import asyncio
import secrets
import ssl
from collections.abc import Iterable, Mapping
from pathlib import Path

import aiomqtt

from common import mqtt, pki
from common.context import Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.ledger.messages import Certificate, CertificateRequest
from common.network import Network
from common.private_files import write_private
from common.schedule import DAY_S
from common.wire import Signed

# Early, so that a car can stand parked for most of a lifetime and still connect.
RENEW_WITH_SHARE_LEFT = 2 / 3
PATIENCE_TICKS = 6


class Renewal(Duty):
    def __init__(self, context: Context, credential: pki.Credential) -> None:
        super().__init__(context)
        self.credential = credential
        # With its issuer. It is for `keep_renewed` to prove.
        self.candidate: tuple[pki.Credential, str] | None = None
        self._key: bytes | None = None
        self._asked_at: float | None = None

    def _is_due(self, credential: pki.Credential) -> bool:
        left_s = credential.expires_at - self.context.now
        return left_s < RENEW_WITH_SHARE_LEFT * self.federation.certificate_lifetime_s

    def handlers(self) -> Handlers:
        return {Certificate: self._on_certificate}

    def topics(self) -> Iterable[str]:
        if self._key is not None:
            yield self.context.topic(Certificate, self.context.identity.id, "+")

    def tick(self) -> None:
        is_waiting = self._asked_at and self.context.ticks_since(self._asked_at) < PATIENCE_TICKS
        if self.candidate or is_waiting or self.context.online_since is None:
            return
        if self._is_due(self.credential):
            self._key, self._asked_at = self._key or pki.new_key(), self.context.now
            issuer = secrets.choice(self.federation.committee.members)
            self.context.send(CertificateRequest(issuer, pki.public_point(self._key)))

    def _on_certificate(self, signed: Signed[Certificate]) -> None:
        if self._key is None:
            return
        federation, me = self.federation, self.context.identity.id
        offered, host = (
            pki.Credential(self._key, signed.message.chain),
            federation.roster.host_of(me),
        )
        is_valid = offered.is_valid(federation.root_certificate, me, host, self.context.now)
        if not is_valid or self._is_due(offered):
            raise BadMessageError("forged", "it is not the certificate that was asked for")
        self.candidate, self._key = (offered, signed.sender), None

    def status(self) -> Mapping[str, object]:
        return {"certificate_days": (self.credential.expires_at - self.context.now) / DAY_S}


async def keep_renewed(renewal: Renewal, network: Network, path: Path) -> None:
    context = renewal.context
    while True:
        await asyncio.sleep(context.federation.schedule.tick_s)
        reachable = [
            n for n, each in network.brokers.items() if each.uses_tls and n in network.links
        ]
        if renewal.candidate is None or not reachable:
            continue
        credential, issuer = renewal.candidate
        # Its issuer's own broker could take a certificate that no other would.
        broker = network.brokers[min(reachable, key=lambda name: name == issuer)]
        try:
            tls = mqtt.tls_context(context.federation.root_certificate, credential)
            async with mqtt.connection(
                broker, context.identity.id, tls, network.access.keepalive_s
            ):
                pass
        except (aiomqtt.MqttError, ssl.SSLError) as error:
            context.log.warning("keeping the old certificate, as the new one failed: %s", error)
        else:
            write_private(path, credential.pem())
            renewal.credential, network.access.tls = credential, tls
            context.log.info("renewed its certificate")
        renewal.candidate = None
