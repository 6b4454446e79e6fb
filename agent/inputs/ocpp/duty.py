"""The core's side of the proxy: exchanges go in, and visits' starts and ends come out."""

import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from agent.clock import Clock
from agent.inputs.ocpp.config import OcppInput
from agent.inputs.ocpp.dating import TOLERANCE_S, Dating, Heard
from agent.inputs.ocpp.inbox import Exchange, Inbox
from agent.inputs.ocpp.reports import UnreadableError, read_report
from agent.inputs.ocpp.visits import Event, Visits
from common.context import Context
from common.core import Duty
from common.errors import InputError
from common.site import Site


class OcppDuty(Duty):
    """Its records and those of the visits that it gives to `handle` are stored in one commit."""

    def __init__(
        self,
        context: Context,
        config: OcppInput,
        site: Site,
        inbox: Inbox,
        clock: Clock,
        handle: Callable[[Event], object],
    ) -> None:
        super().__init__(context)
        self._inbox, self._clock, self._handle = inbox, clock, handle
        self._dating = Dating(context.state)
        self._visits = Visits(context.state, config, site)
        self._booted_at = clock.date(0)

    def take(self, exchange: Exchange) -> None:
        """Never raises: the same exchange would stop the next core too."""
        try:
            self._take(exchange)
        except UnreadableError:
            self._inbox.count_fault("unreadable")
        except Exception as error:
            if (count := self._inbox.count_fault("bug")).bit_count() == 1:
                # Not the error's text, which may quote the message.
                place = traceback.extract_tb(error.__traceback__)[-1]
                where = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
                self.context.log.error("skipped an OCPP message: %s (%d so far)", where, count)

    def _take(self, exchange: Exchange) -> None:
        if (report := read_report(exchange.call, exchange.answer)) is None:
            return
        booted_at, known = self._clock.date(0), self._booted_at
        self._booted_at = booted_at
        if abs(booted_at - known) > TOLERANCE_S:
            # A visit that started by the old time would be too long or too short.
            self._pass_on(self._visits.doubt_all("unknown_time"))
        at = booted_at + exchange.called_at_uptime
        heard = Heard(exchange.charger, report, at, exchange.pause_s, exchange.calm_s)
        for dated in self._dating.take(heard):
            self._pass_on(self._visits.take(dated, at))

    def _pass_on(self, events: Iterable[Event]) -> None:
        for event in list(events):
            try:
                self._handle(event)
            except InputError as error:
                if (count := self._inbox.count_fault("event_refused")).bit_count() == 1:
                    self.context.log.warning("an OCPP visit: %s (%d so far)", error, count)

    def tick(self) -> None:
        self._pass_on(self._visits.expire(self.context.now))

    def status(self) -> Mapping[str, object]:
        ignored = dict(self._visits.outcomes)
        own = {
            "open_transactions": self._visits.open,
            "held": self._dating.held,
            "visits": ignored.pop("visit", 0),
            "ignored": ignored,
        }
        return {"ocpp": self._inbox.status() | own}
