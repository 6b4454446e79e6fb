"""A back office for OCPP 1.6J and 2.0.1, which accepts every charger and card, and bills."""

# The `ocpp` library ships no types.
# mypy: disable-error-code="import-untyped, misc, untyped-decorator"

import logging
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from ocpp import v16, v201
from ocpp.routing import on
from websockets import ConnectionClosed, Subprotocol
from websockets.asyncio.server import Server, ServerConnection, serve

HEARTBEAT_S = 300
# For the `ocpp` and `websockets` libraries, which would log whole frames, card ids included.
SILENT = logging.Logger("silent", logging.CRITICAL + 1)
# Checking a message costs more than all else that is done with it. The tests check each kind.
answers = partial(on, skip_schema_validation=True)


class Transaction(NamedTuple):
    charger: str
    energy_kwh: float


class _Books:
    """A charger repeats a message whose answer was lost, and must not be billed twice."""

    def __init__(self) -> None:
        self.finished: list[Transaction] = []
        self._numbers: dict[object, int] = {}
        self._start_wh: dict[tuple[str, object], float] = {}

    def number(self, start: object) -> int:
        return self._numbers.setdefault(start, len(self._numbers) + 1)

    def start(self, charger: str, transaction: object, meter_wh: float) -> None:
        self._start_wh[charger, transaction] = meter_wh

    def stop(self, charger: str, transaction: object, meter_wh: float) -> None:
        if (start_wh := self._start_wh.pop((charger, transaction), None)) is not None:
            self.finished.append(Transaction(charger, (meter_wh - start_wh) / 1000))


def _boot_answer() -> dict[str, Any]:
    now = datetime.now(UTC).isoformat()
    return {"current_time": now, "interval": HEARTBEAT_S, "status": "Accepted"}


class _Desk16(v16.ChargePoint):
    books: _Books

    @answers("BootNotification")
    def boot(self, **_: object) -> object:
        return v16.call_result.BootNotification(**_boot_answer())

    @answers("StatusNotification")
    def status(self, **_: object) -> object:
        return v16.call_result.StatusNotification()

    @answers("MeterValues")
    def meter(self, **_: object) -> object:
        return v16.call_result.MeterValues()

    @answers("StartTransaction")
    def begin(self, connector_id: int, meter_start: int, timestamp: str, **_: object) -> object:
        number = self.books.number((self.id, connector_id, meter_start, timestamp))
        self.books.start(self.id, number, meter_start)
        verdict = v16.datatypes.IdTagInfo(v16.enums.AuthorizationStatus.accepted)
        return v16.call_result.StartTransaction(number, verdict)

    @answers("StopTransaction")
    def end(self, transaction_id: int, meter_stop: int, **_: object) -> object:
        self.books.stop(self.id, transaction_id, meter_stop)
        return v16.call_result.StopTransaction()


class _Desk201(v201.ChargePoint):
    books: _Books

    @answers("BootNotification")
    def boot(self, **_: object) -> object:
        return v201.call_result.BootNotification(**_boot_answer())

    @answers("StatusNotification")
    def status(self, **_: object) -> object:
        return v201.call_result.StatusNotification()

    @answers("TransactionEvent")
    def event(self, event_type: str, transaction_info: Any, meter_value: Any, **_: Any) -> object:
        transaction = transaction_info["transaction_id"]
        meter_wh = meter_value[-1]["sampled_value"][0]["value"]
        if event_type == "Started":
            self.books.start(self.id, transaction, meter_wh)
            accepted = v201.enums.AuthorizationStatusEnumType.accepted
            verdict = v201.datatypes.IdTokenInfoType(accepted)
            return v201.call_result.TransactionEvent(id_token_info=verdict)
        if event_type == "Ended":
            self.books.stop(self.id, transaction, meter_wh)
        return v201.call_result.TransactionEvent()


class BackOffice:
    """It can be stopped and started again, on the same port and with the same books."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        self._host, self._port = host, port
        self._books = _Books()
        self._server: Server | None = None

    @property
    def url(self) -> str:
        host = f"[{self._host}]" if ":" in self._host else self._host
        return f"ws://{host}:{self._port}"

    @property
    def transactions(self) -> list[Transaction]:
        return self._books.finished

    async def start(self) -> None:
        self._server = await serve(
            self._attend,
            self._host,
            self._port,
            subprotocols=[Subprotocol("ocpp2.0.1"), Subprotocol("ocpp1.6")],
            logger=SILENT,
        )
        self._port = next(iter(self._server.sockets)).getsockname()[1]

    async def stop(self) -> None:
        if self._server is not None:
            self._server.close()
            await self._server.wait_closed()

    async def _attend(self, connection: ServerConnection) -> None:
        assert connection.request is not None
        charger = unquote(urlsplit(connection.request.path).path.rpartition("/")[2])
        kind = _Desk16 if connection.subprotocol == "ocpp1.6" else _Desk201
        desk = kind(charger, connection, logger=SILENT)
        desk.books = self._books
        with suppress(ConnectionClosed):
            await desk.start()
