"""The health model in use: the newest that it holds of those on the ledger, or the shipped one."""

import secrets
from collections.abc import Iterable

from agent.light_client import LightClient
from agent.models import KEPT
from common.battery.health import HealthModel, shipped_health_model
from common.context import Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.messages import BatteryModelReply, BatteryModelRequest
from common.model.published import model_digest
from common.wire import Signed

# Each reply is some 200 kB, and a car pays for its data.
LONGEST_PAUSE_TICKS = 360


class BatteryModels(Duty):
    def __init__(self, context: Context, ledger: LightClient) -> None:
        super().__init__(context)
        # None for the shipped model.
        self.digest: bytes | None = None
        self.model = self._open()
        self._ledger = ledger
        self._stored = context.state.table("battery_models", bytes)
        self._pause_ticks = self._ticks_to_wait = 0

    def _open(self) -> HealthModel:
        if self.digest is None:
            return shipped_health_model()
        return HealthModel.from_published(self._stored[self.digest.hex()])

    @property
    def _lacking(self) -> bytes | None:
        latest = self.federation.progress.battery_lineage[-1:]
        return next((each for each in latest if each != self.digest), None)

    @property
    def is_latest(self) -> bool:
        return self.digest is not None and self._lacking is None

    def handlers(self) -> Handlers:
        return {BatteryModelReply: self._on_reply}

    def topics(self) -> Iterable[str]:
        if self._lacking:
            yield self.context.topic(BatteryModelReply, self.context.identity.id, "+")

    def _on_reply(self, signed: Signed[BatteryModelReply]) -> None:
        digest = model_digest(signed.message.model)
        if digest not in self.federation.progress.battery_lineage:
            raise BadMessageError("forged", "its model is not on the ledger")
        self._stored[digest.hex()] = signed.message.model
        self.on_ledger()

    def on_ledger(self) -> None:
        named = self.federation.progress.battery_lineage
        held = [digest for digest in named if digest.hex() in self._stored][-KEPT:]
        for key in [key for key in self._stored if bytes.fromhex(key) not in held]:
            del self._stored[key]
        if (digest := held[-1] if held else None) != self.digest:
            self.digest, self._pause_ticks, self._ticks_to_wait = digest, 0, 0
            self.model = self._open()
            self.context.log.info("using the battery model %s", self.name)

    @property
    def name(self) -> str:
        return "shipped" if self.digest is None else self.digest.hex()[:16]

    def tick(self) -> None:
        self._ticks_to_wait -= 1
        if (
            self._ticks_to_wait <= 0
            and self.context.online_since is not None
            and (digest := self._lacking)
        ):
            self.context.send(BatteryModelRequest(secrets.choice(self._ledger.present()), digest))
            self._pause_ticks = self._ticks_to_wait = min(
                2 * self._pause_ticks + 2, LONGEST_PAUSE_TICKS
            )
