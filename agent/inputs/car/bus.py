"""Listens to a CAN bus through python-can, on a thread of its own. Nothing here can transmit.

A frame, or even an acknowledgement, can keep a parked car's controllers awake and so drain its
12 V battery. So an interface that is not listen-only is refused.
"""

import asyncio
import logging
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import can
import msgspec

from agent.clock import uptime
from agent.inputs.car.config import CanInput
from agent.inputs.car.decoding import FrameId
from common.endpoints import split
from common.errors import InputError

# Frames wait in the kernel meanwhile. Taking them in batches costs far less than waking for each.
POLL_S, ASLEEP_POLL_S = 0.02, 0.25
ASLEEP_AFTER_S = 5.0
# Per poll, which is several times what a bus can carry.
MAX_BATCH = 4096
# While the event loop is held up. Later frames are lost, as they would be by the adapter.
MAX_WAITING_BATCHES = 256
# python-can does not notice that socketcand has gone.
RECONNECT_AFTER_S = 10.0
TIMEOUT_S = 5.0

# Is given the wanted frames of a batch, which may be none, and the uptime at which it came.
Receive = Callable[[list[can.Message], float], None]


def require_listen_only(channel: str, bitrate: int) -> None:
    command = ("ip", "-details", "-json", "link", "show", "dev", channel)
    shown = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    if shown.returncode:
        raise InputError(shown.stderr.strip())
    link = msgspec.json.decode(shown.stdout)[0].get("linkinfo", {})
    is_virtual = link.get("info_kind") in ("vcan", "vxcan")
    if not is_virtual and "LISTEN-ONLY" not in link.get("info_data", {}).get("ctrlmode", ()):
        raise InputError(
            f"{channel} is not listen-only; take it down, and run "
            f"`ip link set {channel} up type can bitrate {bitrate} listen-only on`"
        )


def open_bus(config: CanInput, wanted: Collection[FrameId]) -> can.BusABC:
    options: dict[str, Any]
    if config.server is not None:
        host, port = split(config.server)
        # python-can would spin for ten seconds on a server that is not there.
        socket.create_connection((host, port), TIMEOUT_S).close()
        options = {"host": host, "port": port}
    elif config.interface == "slcan":
        options = {"bitrate": config.bitrate, "listen_only": not config.may_acknowledge}
    else:
        if not config.may_acknowledge:
            require_listen_only(config.channel, config.bitrate)
        # The kernel then drops the rest. Elsewhere python-can's filters are slower than ours.
        filters = [{"can_id": each, "can_mask": 0x1FFFFFFF, "extended": e} for each, e in wanted]
        options = {"can_filters": filters, "fd": True}
    return can.Bus(config.channel, config.interface, ignore_config=True, **options)


def _poll(
    config: CanInput, wanted: Collection[FrameId], receive: Receive, stop: threading.Event
) -> None:
    with open_bus(config, wanted) as bus:
        heard_at, silent_s = time.monotonic(), 0.0
        while not stop.wait(POLL_S if silent_s < ASLEEP_AFTER_S else ASLEEP_POLL_S):
            if frames := list(islice(iter(partial(bus.recv, 0), None), MAX_BATCH)):
                heard_at = time.monotonic()
                kept = [
                    frame
                    for frame in frames
                    if frame.is_error_frame
                    or (frame.arbitration_id, frame.is_extended_id) in wanted
                ]
                receive(kept, uptime())
            silent_s = time.monotonic() - heard_at
            if config.server is not None and silent_s > RECONNECT_AFTER_S:
                return


async def listen(config: CanInput, wanted: Collection[FrameId], receive: Receive) -> None:
    """Returns when it should be called again. Raises InputError."""
    # It logs every odd frame, and the causes that matter are raised.
    logging.getLogger("can").setLevel(logging.CRITICAL)
    loop, stop = asyncio.get_running_loop(), threading.Event()
    news: asyncio.Queue[tuple[list[can.Message], float] | Exception | None] = asyncio.Queue()

    def tell(item: tuple[list[can.Message], float] | Exception | None) -> None:
        # The loop may have ended first.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(news.put_nowait, item)

    room = threading.Semaphore(MAX_WAITING_BATCHES)

    def offer(frames: list[can.Message], at: float) -> None:
        if room.acquire(blocking=False):
            tell((frames, at))

    def run() -> None:
        try:
            _poll(config, wanted, offer, stop)
            tell(None)
        except Exception as error:
            # python-can raises whatever an adapter's garbled line happens to cause.
            tell(error)

    # Not the loop's executor, for which a hung adapter would hold up our exit.
    threading.Thread(target=run, name="can", daemon=True).start()
    try:
        while isinstance(item := await news.get(), tuple):
            room.release()
            receive(*item)
    finally:
        stop.set()
    if item is not None:
        raise InputError(f"{config.server or config.channel}: {item!s:.200}".partition("\n")[0])
