"""Reads an answered call of either version as a report, which has no card id in it.

It takes what it can use and passes over the rest: few chargers keep to the schemas.
"""

import json
from collections.abc import Callable
from typing import Any, Literal

from agent.inputs.ocpp.meters import (
    Reading,
    as_number,
    as_object,
    as_stamp,
    as_word,
    read_meter,
)
from common.site import Record

Kind = Literal["start", "update", "stop", "status"]
Flow = Literal["charging", "paused", "unplugged"]
Payload = dict[str, Any]

# 1.6's statuses, and 2.0.1's charging states and connector statuses.
FLOWS: dict[str, Flow] = {
    "Charging": "charging",
    "SuspendedEV": "paused",
    "SuspendedEVSE": "paused",
    "EVConnected": "paused",
    "Finishing": "paused",
    "Idle": "paused",
    "Available": "unplugged",
}
EVENT_KINDS: dict[str, Kind] = {"Started": "start", "Updated": "update", "Ended": "stop"}
BEGIN, END = "Transaction.Begin", "Transaction.End"
# What a 1.6 charger sends while it lacks the back office's number.
NO_NUMBER = ("0", "-1")
# OCPP 2.0.1 allows 36.
MAX_ID_LENGTH = 64


class UnreadableError(Exception):
    """It has no text, which could quote a card id."""


class Report(Record, frozen=True, kw_only=True, omit_defaults=True):
    kind: Kind
    # By the charger's clock, as are the samples' times.
    stamp: float | None = None
    evse: int | None = None
    connector: int | None = None
    transaction: str | None = None
    sequence: int | None = None
    flow: Flow | None = None
    # The back office's word on the card, if it gave one.
    is_accepted: bool | None = None
    was_offline: bool = False
    begin_wh: float | None = None
    end_wh: float | None = None
    # Times and register readings in Wh, oldest first.
    samples: tuple[tuple[float, float], ...] = ()

    @property
    def port(self) -> int | None:
        """What serves one car at a time."""
        return self.connector if self.evse is None else self.evse


def _whole(value: object) -> int | None:
    number = as_number(value)
    return int(number) if number is not None and number.is_integer() else None


def _id(value: object) -> str | None:
    if isinstance(value, bool) or not isinstance(value, int | str):
        return None
    # JSON can hold half a surrogate pair, which cannot be stored.
    return str(value)[:MAX_ID_LENGTH].encode(errors="replace").decode()


def _verdict(info: object) -> bool | None:
    status = as_word(as_object(info).get("status"))
    return status.lower() == "accepted" if status else None


def _samples(readings: list[Reading]) -> tuple[tuple[float, float], ...]:
    return tuple(sorted((each.stamp, each.wh) for each in readings if each.stamp is not None))


def _start_transaction(call: Payload, answer: Payload) -> Report:
    return Report(
        kind="start",
        stamp=as_stamp(call.get("timestamp")),
        connector=_whole(call.get("connectorId")),
        transaction=_id(answer.get("transactionId")),
        is_accepted=_verdict(answer.get("idTagInfo")),
        begin_wh=as_number(call.get("meterStart")),
    )


def _stop_transaction(call: Payload, answer: Payload) -> Report:
    return Report(
        kind="stop",
        stamp=as_stamp(call.get("timestamp")),
        transaction=_id(call.get("transactionId")),
        end_wh=as_number(call.get("meterStop")),
        samples=_samples(read_meter(call.get("transactionData"))),
    )


def _meter_values(call: Payload, answer: Payload) -> Report | None:
    if not (samples := _samples(read_meter(call.get("meterValue")))):
        return None
    return Report(
        kind="update",
        stamp=samples[-1][0],
        evse=_whole(call.get("evseId")),
        connector=_whole(call.get("connectorId")),
        transaction=_id(call.get("transactionId")),
        samples=samples,
    )


def _status_notification(call: Payload, answer: Payload) -> Report:
    flow, evse = FLOWS.get(as_word(call.get("status"))), _whole(call.get("evseId"))
    return Report(
        kind="status",
        stamp=as_stamp(call.get("timestamp")),
        evse=evse,
        connector=_whole(call.get("connectorId")),
        flow=flow or FLOWS.get(as_word(call.get("connectorStatus"))),
    )


def _transaction_event(call: Payload, answer: Payload) -> Report:
    info, evse = as_object(call.get("transactionInfo")), as_object(call.get("evse"))
    kind = EVENT_KINDS.get(as_word(call.get("eventType")))
    transaction = _id(info.get("transactionId"))
    if kind is None or transaction is None:
        raise UnreadableError
    readings = read_meter(call.get("meterValue"))
    first = [each.wh for each in readings if each.context == BEGIN]
    last = [each.wh for each in readings if each.context == END]
    if kind == "start":
        first += [each.wh for each in readings]
    return Report(
        kind=kind,
        stamp=as_stamp(call.get("timestamp")),
        evse=_whole(evse.get("id")),
        connector=_whole(evse.get("connectorId")),
        transaction=transaction,
        sequence=_whole(call.get("seqNo")),
        flow=FLOWS.get(as_word(info.get("chargingState"))),
        is_accepted=_verdict(answer.get("idTokenInfo")),
        was_offline=call.get("offline") is True,
        begin_wh=first[0] if first else None,
        end_wh=last[-1] if last else None,
        samples=_samples(readings),
    )


ACTIONS: dict[str, Callable[[Payload, Payload], Report | None]] = {
    "StartTransaction": _start_transaction,
    "StopTransaction": _stop_transaction,
    "MeterValues": _meter_values,
    "StatusNotification": _status_notification,
    "TransactionEvent": _transaction_event,
}


def _array(message: bytes, length: int) -> list[Any]:
    try:
        # A vendor's text in some other encoding spoils nothing that is read here.
        array = json.loads(message.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        raise UnreadableError from None
    if not isinstance(array, list) or len(array) < length:
        raise UnreadableError
    return array


def read_report(call: bytes, answer: bytes) -> Report | None:
    """None if it tells nothing of use. Raises UnreadableError."""
    _, _, action, payload, *_ = _array(call, 4)
    read = ACTIONS.get(as_word(action))
    return read(as_object(payload), as_object(_array(answer, 3)[2])) if read else None
