"""Reads lines from a GPS: from gpsd, or NMEA from a serial port or a TCP server."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack

import serial

from agent.inputs.car.config import GpsInput
from common.endpoints import split
from common.errors import InputError

# gpsd's list of satellites is the longest, at some kilobytes.
MAX_LINE_BYTES = 64 * 1024
# A receiver speaks every second, with or without a fix.
SILENT_S = 20.0
WATCH = b'?WATCH={"enable":true,"json":true}\n'


async def _open(config: GpsInput, stack: ExitStack) -> asyncio.StreamReader:
    if config.nmea_device is None:
        reader, writer = await asyncio.open_connection(*split(config.server), limit=MAX_LINE_BYTES)
        stack.callback(writer.close)
        if not config.is_nmea:
            writer.write(WATCH)
        return reader
    port = stack.enter_context(serial.Serial(str(config.nmea_device), config.baud))
    reader = asyncio.StreamReader(MAX_LINE_BYTES)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), port
    )
    stack.callback(transport.close)
    return reader


async def listen(config: GpsInput, receive: Callable[[bytes], None]) -> None:
    """Raises InputError once the source has failed."""
    place = config.nmea_device or config.server
    with ExitStack() as stack:
        reader = None
        while True:
            try:
                async with asyncio.timeout(SILENT_S):
                    reader = reader or await _open(config, stack)
                    line = await reader.readuntil()
            except TimeoutError:
                raise InputError(f"{place}: it says nothing") from None
            except asyncio.LimitOverrunError:
                raise InputError(f"{place}: it sends no lines; is `baud` right?") from None
            except EOFError:
                raise InputError(f"{place}: it has closed") from None
            except (OSError, ValueError) as error:
                raise InputError(f"{place}: {error}") from None
            receive(line)
