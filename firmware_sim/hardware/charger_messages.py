"""What a simulated charger says, in each version of OCPP."""

# The `ocpp` library ships no types.
# mypy: disable-error-code="import-untyped"

import secrets
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ocpp import v16, v201

MAKER, MODEL = "CloudletChain", "Rig"
CARD = "04A2C4D6E8F1B3"


@dataclass
class Charge:
    connector: int
    # In 1.6 the back office numbers a transaction, and in 2.0.1 the charger names it.
    number: int = -1
    name: str = field(default_factory=lambda: secrets.token_hex(16))
    events: int = 0


class Moment(NamedTuple):
    """A charge as it was when a message arose, which may be long before it is sent."""

    charge: Charge
    timestamp: str
    meter_wh: int
    sequence: int
    is_offline: bool


class Messages16:
    ENDPOINT: Any = v16.ChargePoint
    call: Any = v16.call

    def boot(self) -> object:
        return self.call.BootNotification(charge_point_model=MODEL, charge_point_vendor=MAKER)

    def status(self, connector: int, is_busy: bool, timestamp: str) -> object:
        status = "Charging" if is_busy else "Available"
        return self.call.StatusNotification(connector, "NoError", status, timestamp)

    def start(self, moment: Moment) -> object:
        connector = moment.charge.connector
        return self.call.StartTransaction(connector, CARD, moment.meter_wh, moment.timestamp)

    def meter(self, moment: Moment) -> object:
        value = {"timestamp": moment.timestamp, "sampled_value": [{"value": str(moment.meter_wh)}]}
        return self.call.MeterValues(moment.charge.connector, [value], moment.charge.number)

    def stop(self, moment: Moment) -> object:
        number = moment.charge.number
        return self.call.StopTransaction(moment.meter_wh, moment.timestamp, number, id_tag=CARD)


class Messages201:
    """Each connector is an EVSE of its own."""

    ENDPOINT: Any = v201.ChargePoint
    call: Any = v201.call

    def boot(self) -> object:
        return self.call.BootNotification({"model": MODEL, "vendor_name": MAKER}, "PowerUp")

    def status(self, connector: int, is_busy: bool, timestamp: str) -> object:
        status = "Occupied" if is_busy else "Available"
        return self.call.StatusNotification(timestamp, status, connector, 1)

    def start(self, moment: Moment) -> object:
        return self._event(
            moment,
            ("Started", "ChargingStateChanged", "Charging", "Transaction.Begin"),
            evse={"id": moment.charge.connector, "connector_id": 1},
            id_token={"id_token": CARD, "type": "ISO14443"},
        )

    def meter(self, moment: Moment) -> object:
        return self._event(moment, ("Updated", "MeterValuePeriodic", None, "Sample.Periodic"))

    def stop(self, moment: Moment) -> object:
        return self._event(moment, ("Ended", "EVCommunicationLost", "Idle", "Transaction.End"))

    def _event(self, moment: Moment, words: tuple[str | None, ...], **more: object) -> object:
        event_type, trigger, state, context = words
        sample = {"value": moment.meter_wh, "context": context}
        return self.call.TransactionEvent(
            event_type=event_type,
            timestamp=moment.timestamp,
            trigger_reason=trigger,
            seq_no=moment.sequence,
            transaction_info={"transaction_id": moment.charge.name, "charging_state": state},
            meter_value=[{"timestamp": moment.timestamp, "sampled_value": [sample]}],
            offline=moment.is_offline or None,
            **more,
        )
