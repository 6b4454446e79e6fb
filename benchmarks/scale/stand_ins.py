"""Many devices in one process: a TLS connection each, with only the MQTT that a load needs.

The product's client would take more of the two cores than the cloudlet that is measured.
"""

import os
import select
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from common import pki
from common.brokers import Broker
from common.founding import Founding
from common.sequences import chunks

# MQTT 3.1.1, section 2.2: each packet's first byte, as it is sent here.
CONNECT, PUBLISH, PUBACK, SUBSCRIBE, SUBACK = 0x10, 0x32, 0x40, 0x82, 0x90
CLEAN_SESSION_NO_KEEPALIVE = b"\x04\x02\x00\x00"
# The broker only echoes it.
PACKET_ID = b"\x00\x01"
HANDSHAKES_AT_ONCE = 50


def _text(text: str) -> bytes:
    return len(text).to_bytes(2) + text.encode()


def _packet(first: int, rest: bytes) -> bytes:
    header, size = bytearray([first]), len(rest)
    while size > 127:
        size, low = divmod(size, 128)
        header.append(128 | low)
    return bytes([*header, size]) + rest


def publish_packet(topic: str, payload: bytes) -> bytes:
    return _packet(PUBLISH, _text(topic) + PACKET_ID + payload)


@dataclass(slots=True)
class StandIn:
    member: str
    socket: ssl.SSLSocket
    unread: bytes = b""


class Send(NamedTuple):
    after_s: float
    member: str
    packet: bytes


Hear = Callable[[str, str, bytes], None]


@dataclass
class StandIns:
    founding: Founding
    broker: Broker
    # Made first: `select`, which can sleep for less than a millisecond, takes only low numbers.
    _poll: select.epoll = field(default_factory=select.epoll)
    _by_member: dict[str, StandIn] = field(default_factory=dict)
    _by_number: dict[int, StandIn] = field(default_factory=dict)
    _unconfirmed: int = 0

    def __len__(self) -> int:
        return len(self._by_member)

    def connect(self, members: Iterable[str]) -> None:
        """Each with a certificate of its own, so that the broker's access list is at work."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        with os.fdopen(os.memfd_create("credential")) as file:
            # Several handshakes at a time keep both sides busy.
            for some in chunks(list(members), HANDSHAKES_AT_ONCE):
                for stand_in in [
                    self._greet(each, tls, Path(f"/proc/self/fd/{file.fileno()}")) for each in some
                ]:
                    self._log_in(stand_in)

    def _greet(self, member: str, tls: ssl.SSLContext, scratch: Path) -> StandIn:
        made = pki.make_credential(self.founding.root, member, now=time.time(), lifetime_s=3600)
        scratch.write_bytes(made.pem())
        tls.load_cert_chain(scratch)
        plain = socket.create_connection((self.broker.host, self.broker.port))
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.setblocking(False)
        secured = tls.wrap_socket(plain, do_handshake_on_connect=False)
        with suppress(ssl.SSLWantReadError):
            secured.do_handshake()
        return StandIn(member, secured)

    def _log_in(self, stand_in: StandIn) -> None:
        secured, name = stand_in.socket, _text(f"stand-in-{stand_in.member}")
        secured.setblocking(True)
        secured.sendall(_packet(CONNECT, _text("MQTT") + CLEAN_SESSION_NO_KEEPALIVE + name))
        secured.setblocking(False)
        self._by_member[stand_in.member] = self._by_number[secured.fileno()] = stand_in
        self._poll.register(secured, select.EPOLLIN)

    def subscribe(self, topics: dict[str, Sequence[tuple[str, int]]], hear: Hear) -> None:
        """Each member's topics, with their QoS."""
        for member, wanted in topics.items():
            filters = b"".join(_text(topic) + bytes([qos]) for topic, qos in wanted)
            self._by_member[member].socket.send(_packet(SUBSCRIBE, PACKET_ID + filters))
            self._unconfirmed += 1
        while self._unconfirmed:
            self.listen(hear, 1.0)

    def send(self, member: str, packet: bytes) -> None:
        assert self._by_member[member].socket.send(packet) == len(packet)

    def listen(self, hear: Hear, for_s: float) -> None:
        """Returns as soon as anything has come."""
        if for_s > 0:
            select.select([self._poll], [], [], for_s)
        for number, _ in self._poll.poll(0):
            stand_in = self._by_number[number]
            try:
                # A whole TLS record, so that none of it is left where no poll would see it.
                received = stand_in.socket.recv(16_384)
            except ssl.SSLWantReadError:
                continue
            assert received, f"the broker dropped {stand_in.member}"
            stand_in.unread += received
            while self._take_packet(stand_in, hear):
                pass

    def _take_packet(self, stand_in: StandIn, hear: Hear) -> bool:
        unread, size, start = stand_in.unread, 0, 1
        while start < len(unread):
            size |= (unread[start] & 127) << 7 * (start - 1)
            start += 1
            if unread[start - 1] < 128:
                break
        if start == 1 or unread[start - 1] >= 128 or len(unread) < start + size:
            return False
        body, stand_in.unread = unread[start : start + size], unread[start + size :]
        self._unconfirmed -= unread[0] == SUBACK
        if unread[0] >> 4 == PUBLISH >> 4:
            end, id_bytes = 2 + int.from_bytes(body[:2]), 2 if unread[0] & 6 else 0
            hear(stand_in.member, body[2:end].decode(), body[end + id_bytes :])
            if id_bytes:
                stand_in.socket.send(_packet(PUBACK, body[end : end + 2]))
        return True

    def close(self) -> None:
        for stand_in in self._by_member.values():
            stand_in.socket.close()
        self._poll.close()
