"""Each device's latest report. No history is kept, so there is one record a member at the most."""

from collections.abc import Iterable, Mapping

from common.context import Context
from common.core import Duty, Handlers
from common.quota import RateLimit
from common.reports import DeviceReport
from common.site import Record
from common.wire import Signed

REPORTS_PER_SECOND = 2
# A report that says nothing new is stored only this often, which spares the disk.
STORE_EVERY_S = 6 * 3600.0


class Sighting(Record, frozen=True, array_like=True, gc=False):
    # By this cloudlet's clock.
    at: float
    version: str
    failed_check: str | None

    def adds_to(self, stored: "Sighting") -> bool:
        is_same = (self.version, self.failed_check) == (stored.version, stored.failed_check)
        return not is_same or abs(self.at - stored.at) >= STORE_EVERY_S


class Devices(Duty):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._stored = context.state.table("devices", Sighting)
        self.latest = dict(self._stored)
        self._unstored: set[str] = set()
        self._limit = RateLimit(context, REPORTS_PER_SECOND)

    def handlers(self) -> Handlers:
        return {DeviceReport: self._on_report}

    def topics(self) -> Iterable[str]:
        return [self.context.topic(DeviceReport, "+")]

    def _on_report(self, signed: Signed[DeviceReport]) -> None:
        device, report = signed.sender, signed.message
        self._limit.spend(device)
        seen = self.latest[device] = Sighting(self.context.now, report.version, report.failed_check)
        if device not in self._stored or seen.adds_to(self._stored[device]):
            self._unstored.add(device)

    def tick(self) -> None:
        # Together, so that reports cost one commit a tick however many there are.
        while self._unstored:
            device = self._unstored.pop()
            self._stored[device] = self.latest[device]

    def on_ledger(self) -> None:
        for device in self.latest.keys() & self.federation.revoked.keys():
            del self.latest[device]
            self._stored.pop(device, None)
            self._unstored.discard(device)

    def status(self) -> Mapping[str, object]:
        blocked = sum(seen.failed_check is not None for seen in self.latest.values())
        return {"devices": {"reported": len(self.latest), "blocked": blocked}}
