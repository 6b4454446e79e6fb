"""What goes in on one side comes out on the other."""

import asyncio
import logging
import ssl
import time

import pytest
from ocpp.charge_point import ChargePoint
from ocpp.messages import Call, unpack, validate_payload
from websockets import InvalidStatus
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.frames import Close, Frame, Opcode

from agent.inputs.ocpp import relay
from common import pki
from firmware_sim.hardware.charger import Charger
from firmware_sim.hardware.charger_messages import CARD
from tests.agent.inputs.ocpp.wires import (
    TIMEOUT_S,
    free_address,
    open_back_office,
    raw_client,
    raw_server,
    relaying,
    running,
    until,
)

HEADERS = (
    b"Upgrade: WebSocket\r\nConnection: Upgrade\r\nSec-WebSocket-Key: x3JJHMbDL1EzLkh9GBhXDw==\r\n"
    b"sec-websocket-protocol: ocpp2.0.1,ocpp1.6\r\nAuthorization: Basic c2VjcmV0\r\n"
    b"X-Vendor:\xe9\r\n\r\n"
)
REQUEST = b"GET /ocpp/CP%201?key=hush HTTP/1.1\r\nHost: proxy\r\n" + HEADERS
ACCEPTED = b"HTTP/1.1 101 OK\r\nSec-WebSocket-Protocol: ocpp1.6\r\n\r\n"
ODD_FRAMES = [
    Frame(Opcode.TEXT, b' [2 ,"1","DataTransfer",{"n":1.10,"n":"\\u00e9 \xff"}]\n'),
    Frame(Opcode.TEXT, b""),
    Frame(Opcode.BINARY, bytes(range(256))),
    Frame(Opcode.TEXT, b'[2,"2",', fin=False),
    Frame(Opcode.PING, b"are you there"),
    Frame(Opcode.CONT, b'"Heartbeat",{}]'),
    Frame(Opcode.TEXT, bytes(2 * 2**20)),
    Frame(Opcode.CLOSE, Close(4321, "so long").serialize()),
]


async def read_all(reader):
    return await asyncio.wait_for(reader.read(), TIMEOUT_S)


@pytest.mark.parametrize("version", ["1.6", "2.0.1"])
async def test_the_librarys_two_ends_exchange_the_same_bytes(version, monkeypatch, caplog):
    sent, received = [], []
    send, route = ChargePoint._send, ChargePoint.route_message
    monkeypatch.setattr(ChargePoint, "_send", lambda p, m: sent.append(m) or send(p, m))
    monkeypatch.setattr(
        ChargePoint, "route_message", lambda p, m: received.append(m) or route(p, m)
    )
    caplog.set_level(logging.DEBUG)
    async with open_back_office() as back_office:
        with relaying(back_office.url) as (address, inbox):
            charger = Charger("CP 1", f"ws://{address}", version, time.time)
            async with running(charger):
                await charger.start(2)
                await charger.deliver(2, 7.5)
                await charger.stop(2)
                await until(lambda: inbox.status()["queued"] == 6)
    assert back_office.transactions == [("CP 1", 7.5)]
    assert (sent, len(sent)) == (received, charger.frames)
    tapped = [part.decode() for each in inbox.oldest(9) for part in (each.call, each.answer)]
    assert tapped == sent[2:]
    assert CARD in "".join(sent)
    assert CARD not in caplog.text + repr(inbox.oldest(9))
    for message in map(unpack, sent):
        if isinstance(message, Call):
            action = message.action
        message.action = action
        await validate_payload(message, version)


async def test_the_request_and_odd_frames_pass_unchanged_and_none_is_answered(monkeypatch):
    monkeypatch.setenv("ws_proxy", f"http://{free_address()}")
    offer = b"Host: proxy\r\nSec-WebSocket-Extensions: permessage-deflate"
    async with raw_server() as (upstream, connections):
        with relaying(f"ws://{upstream}") as (address, inbox):
            async with raw_client(address) as (charger_in, charger_out):
                charger_out.write(REQUEST.replace(b"Host: proxy", offer))
                office_in, office_out = await connections.get()
                head = await office_in.readuntil(b"\r\n\r\n")
                assert head == REQUEST.replace(b"proxy", upstream.encode())
                up = b"".join(frame.serialize(mask=True) for frame in ODD_FRAMES) + b"\xff" * 20
                charger_out.write(up)
                office_out.write(ACCEPTED)
                assert await office_in.readexactly(len(up)) == up
                assert inbox.status()["chargers_connected"] == 1
                down = b"".join(frame.serialize(mask=False) for frame in ODD_FRAMES)
                office_out.write(down)
                office_out.close()
                assert await read_all(charger_in) == ACCEPTED + down
    assert inbox.status() == {
        "chargers_connected": 0,
        "frames_seen": 10,
        "queued": 0,
        "faults": {"not_ocpp": 4, "oversized": 2, "unreadable_connection": 1},
    }


async def test_a_refusal_passes_unchanged_and_its_charger_is_not_believed(caplog):
    refusal = b"HTTP/1.1 401 Who\r\nWWW-Authenticate: Basic\r\nContent-Length: 2\r\n\r\nno"
    async with raw_server() as (upstream, connections):
        with relaying(f"ws://{upstream}") as (address, inbox):
            async with raw_client(address) as (charger_in, charger_out):
                charger_out.write(REQUEST)
                office_in, office_out = await connections.get()
                await office_in.readuntil(b"\r\n\r\n")
                office_out.write(refusal)
                assert await charger_in.readexactly(len(refusal)) == refusal
                charger_out.write(ODD_FRAMES[0].serialize(mask=True))
                assert await read_all(office_in) == b""
    assert (inbox.status()["frames_seen"], inbox.status()["faults"]) == (0, {"refused": 1})
    assert "refused 'CP 1' with 401" in caplog.text
    assert not any(secret in caplog.text for secret in ("hush", "c2VjcmV0"))


@pytest.mark.parametrize(
    "head",
    [
        b"GET ws://elsewhere.invalid/cp HTTP/1.1\r\n" + HEADERS,
        b"GET @elsewhere.invalid/cp HTTP/1.1\r\n" + HEADERS,
        b"GET /cp HTTP/1.1\r\nX: 1\nHost: elsewhere.invalid\r\n" + HEADERS,
        b"POST /cp HTTP/1.1\r\n" + HEADERS,
        b"GET /admin HTTP/1.1\r\nHost: proxy\r\n\r\n",
    ],
)
async def test_only_a_websocket_request_for_a_path_goes_on(head):
    async with raw_server() as (upstream, connections):
        with relaying(f"ws://{upstream}") as (address, _):
            async with raw_client(address) as (reader, writer):
                writer.write(head)
                assert (await read_all(reader)).startswith(b"HTTP/1.1 400 ")
        assert connections.empty()


async def test_connections_are_limited_and_a_charger_that_leaves_frees_both():
    async with raw_server() as (upstream, connections):
        with relaying(f"ws://{upstream}", max_connections=1) as (address, _):
            async with raw_client(address) as (reader, writer):
                writer.write(REQUEST)
                office_in, office_out = await connections.get()
                office_out.write(ACCEPTED)
                await reader.readexactly(len(ACCEPTED))
                async with raw_client(address) as (second, _):
                    assert (await read_all(second)).startswith(b"HTTP/1.1 503 ")
            assert (await read_all(office_in)).endswith(HEADERS)


async def test_a_connection_that_asks_nothing_is_closed(monkeypatch):
    monkeypatch.setattr(relay, "OPENING_TIMEOUT_S", 0.01)
    with relaying(f"ws://{free_address()}") as (address, _):
        async with raw_client(address) as (reader, _):
            assert await read_all(reader) == b""


@pytest.mark.parametrize("version", ["1.6", "2.0.1"])
async def test_a_charger_queues_while_its_back_office_is_down(version):
    async with open_back_office() as back_office:
        with relaying(back_office.url) as (address, inbox):
            charger = Charger("cp", f"ws://{address}", version, time.time)
            async with running(charger):
                await back_office.stop()
                await until(lambda: inbox.status()["faults"].get("back_office_unreachable"))
                await charger.start(1)
                await charger.deliver(1, 3)
                await charger.stop(1)
                assert (charger.is_connected, charger.queued) == (False, 3)
                await back_office.start()
                await until(lambda: charger.is_connected)
    assert (back_office.transactions, charger.queued) == ([("cp", 3)], 0)


async def test_tls_on_both_sides_and_the_back_office_is_verified(tmp_path):
    root, now = pki.make_root(time.time()), time.time()
    pem, ca = tmp_path / "server.pem", tmp_path / "ca.pem"
    pem.write_bytes(pki.make_credential(root, "x", host="127.0.0.1", now=now, lifetime_s=9e3).pem())
    pem.chmod(0o600)
    ca.write_bytes(pki.certificate_pem(root.chain[0]))
    server_tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    server_tls.load_cert_chain(pem)
    client = {"ssl": ssl.create_default_context(cafile=ca), "server_hostname": "127.0.0.1"}
    own = {"tls_certificate_file": pem, "tls_key_file": pem}

    async def greet(connection):
        await connection.send("hello")

    async with serve(greet, "127.0.0.1", 0, ssl=server_tls) as server:
        url = f"wss://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with relaying(url, ca_file=ca, **own) as (address, _):
            async with connect(f"wss://{address}/cp", proxy=None, **client) as connection:
                assert await connection.recv() == "hello"
        with relaying(url) as (address, _), pytest.raises(InvalidStatus, match="502"):
            await connect(f"ws://{address}/cp", proxy=None)
