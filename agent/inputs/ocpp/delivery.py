"""When energy flowed in one transaction, and how much.

A transaction may open when the cable goes in and close when it comes out, hours after the battery
was full. The car knows only when current flowed, so that is what a visit's times have to be.
"""

from msgspec.structs import replace

from agent.inputs.ocpp.reports import Flow, Report
from common.site import Record

# Less than this is a car's standby draw.
FLOWING_W = 200.0
# A pause this soon after the opening is a wait for the start, and not an end.
OPENING_S = 60.0
# Samples are often rounded to a tenth of a kWh, where the closing reading is not.
ROUNDING_WH = 100.0
# Even a register of whole kWh moves sooner than this, at 3.6 kW.
STILL_S = 1200.0


class Delivery(Record, frozen=True, omit_defaults=True):
    began_at: float
    # For the first energy: `began_at` is then only the earliest that it can be.
    is_waiting: bool = False
    has_flowed: bool = False
    paused_at: float | None = None
    begin_wh: float | None = None
    end_wh: float | None = None
    # The last reading's time and Wh.
    last: tuple[float, float] | None = None
    # When the register was last found to have moved.
    moved_at: float | None = None

    @classmethod
    def opened_by(cls, report: Report, at: float) -> "Delivery":
        last = None if report.begin_wh is None else (at, report.begin_wh)
        # In 2.0.1 a transaction may open with a card, or with a car in the bay.
        is_waiting = report.sequence is not None
        return cls(at, is_waiting, last=last).after(report, at)

    def after(self, report: Report, at: float) -> "Delivery":
        delivery = self
        if self.begin_wh is None:
            delivery = replace(self, begin_wh=report.begin_wh)
        for stamp, wh in report.samples:
            before_s = 0.0 if report.stamp is None else max(report.stamp - stamp, 0.0)
            delivery = delivery._after_sample(at - before_s, delivery._on_register(wh))
        if report.end_wh is not None:
            delivery = delivery._after_closing(at, report.end_wh)
        return delivery._after_flow(report.flow, at) if report.flow else delivery

    def _on_register(self, wh: float) -> float:
        """Some chargers count their samples from zero, and not their start and stop."""
        if self.last is None or self.begin_wh is None:
            return wh
        last_wh = self.last[1]
        return min(wh, wh + self.begin_wh, key=lambda each: abs(each - last_wh))

    def _after_flow(self, flow: Flow, at: float) -> "Delivery":
        if at < self.began_at - 1:
            return self
        if flow == "charging":
            began_at = at if self.is_waiting else self.began_at
            return replace(
                self, began_at=began_at, is_waiting=False, has_flowed=True, paused_at=None
            )
        if not self.has_flowed and (self.is_waiting or at - self.began_at < OPENING_S):
            return replace(self, is_waiting=True)
        return replace(self, paused_at=self.paused_at or at)

    def _after_sample(self, at: float, wh: float) -> "Delivery":
        if self.last is None:
            is_first = self.begin_wh is None and (self.is_waiting or at - self.began_at < 1)
            return replace(self, last=(at, wh), begin_wh=wh if is_first else self.begin_wh)
        last_at, last_wh = self.last
        if at < last_at - 1:
            return self
        # A fall counts too: samples from zero pass for the register while that is low.
        if abs(wh - last_wh) <= FLOWING_W * max(at - last_at, 0) / 3600:
            is_untouched = self.begin_wh is not None and abs(wh - self.begin_wh) <= ROUNDING_WH
            is_held_back = is_untouched and self.moved_at is None and at - self.began_at >= STILL_S
            return replace(self, last=(at, wh), is_waiting=self.is_waiting or is_held_back)
        has_resumed = self.paused_at is not None and last_at > self.paused_at
        began_at = max(self.began_at, last_at) if self.is_waiting else self.began_at
        return replace(
            self,
            # A backlog can show flow before the status that was taken for its start.
            began_at=last_at if at < began_at - 1 else began_at,
            is_waiting=False,
            has_flowed=True,
            paused_at=None if has_resumed else self.paused_at,
            last=(at, wh),
            moved_at=at,
        )

    def _after_closing(self, at: float, wh: float) -> "Delivery":
        is_rounding = (
            self.last is not None
            and self.moved_at != self.last[0]
            and abs(wh - self.last[1]) <= ROUNDING_WH
        )
        # Against a status that told of flow, samples that never moved may be from a dead meter.
        closed = replace(self, end_wh=wh, is_waiting=self.is_waiting and not self.has_flowed)
        return closed if is_rounding else closed._after_sample(at, wh)

    def ended_at(self, closed_at: float) -> float:
        return min(at for at in (closed_at, self.paused_at, self.moved_at) if at is not None)

    def energy_kwh(self, closed_at: float) -> float | None:
        end_wh = self.end_wh
        # With no closing reading, one from after the flow had stopped does as well.
        if end_wh is None and self.last and self.last[0] >= (self.paused_at or closed_at) - 1:
            end_wh = self.last[1]
        return None if end_wh is None or self.begin_wh is None else (end_wh - self.begin_wh) / 1000
