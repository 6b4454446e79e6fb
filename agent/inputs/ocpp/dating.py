"""When what a charger reports really happened.

A stamp an hour old is a slow clock or a backlog, and by itself cannot say which. So a report that
may be late is held until a *live* one, sent as it happened, shows the *lag* of the charger's clock
behind ours. A held report keeps its stamp, plus that lag, if the lag was the same before it too.
Otherwise the clock has been set in between, and its time is unknown.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from agent.inputs.ocpp.reports import Report
from common.receipts import CLOCK_DRIFT_S
from common.site import Record
from common.state import State

# Half of what a car and a station may differ by. A clock that is this close is right.
TOLERANCE_S = CLOCK_DRIFT_S / 2
# A backlog's messages follow each other more closely than this.
PAUSE_S = 5.0
# By then a charger has begun on its backlog, and has made its second tries.
SETTLED_S = 600.0
# A backlog is sent faster than it arose. Reports this far apart with the same lag are not of one.
STEADY_APART_S, STEADY_WITHIN_S = 20.0, 2.0
# How far back a clock is believed that is right when it is first read.
FIRST_BACKLOG_S = 7 * 86_400.0
MAX_HELD = 10_000
MAX_CHARGERS = 2000


class Heard(Record, frozen=True):
    charger: str
    report: Report
    at: float
    # As in an `Exchange`.
    pause_s: float
    calm_s: float

    @property
    def age_s(self) -> float | None:
        """The clock's lag, plus however long the report waited."""
        return None if self.report.stamp is None else self.at - self.report.stamp

    @property
    def follows_pause(self) -> bool:
        return self.pause_s >= PAUSE_S and not self.report.was_offline

    @property
    def is_prompt(self) -> bool:
        return self.follows_pause and self.calm_s >= SETTLED_S


class Dated(NamedTuple):
    charger: str
    report: Report
    at: float | None


class _Lag(Record, frozen=True):
    seconds: float
    since: float


def _are_steady(earlier: Heard, later: Heard) -> bool:
    if earlier.age_s is None or later.age_s is None or not later.follows_pause:
        return False
    is_same_lag = abs(later.age_s - earlier.age_s) <= STEADY_WITHIN_S
    return is_same_lag and STEADY_APART_S <= later.at - earlier.at <= later.calm_s + PAUSE_S


def _date(heard: Heard, lag: _Lag | None) -> Dated:
    stamp, at = heard.report.stamp, None
    if stamp is not None and lag is not None:
        earliest = min(lag.since, heard.at) - TOLERANCE_S
        if earliest <= stamp + lag.seconds <= heard.at + TOLERANCE_S:
            at = min(stamp + lag.seconds, heard.at)
    return Dated(heard.charger, heard.report, at)


class Dating:
    def __init__(self, state: State) -> None:
        self._lags = state.table("ocpp_lags", _Lag)
        self._held = state.table("ocpp_held", Heard)
        self._keys: dict[str, deque[str]] = {}
        for key in sorted(self._held, key=int):
            self._keys.setdefault(self._held[key].charger, deque()).append(key)
        self._last_key = max(map(int, self._held), default=0)

    @property
    def held(self) -> int:
        return len(self._held)

    def take(self, heard: Heard) -> list[Dated]:
        """The reports that this one settles, in the order in which they came."""
        if heard.age_s is None and heard.charger not in self._keys:
            # 1.6 lets a status leave out its time, which then is when it arrives.
            is_live = heard.is_prompt or heard.report.kind == "status"
            return [Dated(heard.charger, heard.report, heard.at if is_live else None)]
        if (lag_s := self._lag_shown_by(heard)) is None:
            return self._hold(heard)
        lag = self._lags.get(heard.charger)
        if lag is None or lag.seconds != lag_s:
            is_first_and_right = lag is None and lag_s == 0
            lag = _Lag(lag_s, heard.at - FIRST_BACKLOG_S * is_first_and_right)
            self._lags[heard.charger] = lag
            self._lags.keep_newest(MAX_CHARGERS)
        return [_date(each, lag) for each in (*self._release(heard.charger), heard)]

    def _lag_shown_by(self, heard: Heard) -> float | None:
        """None unless it is live."""
        if (age_s := heard.age_s) is None:
            return None
        known, keys = self._lags.get(heard.charger), self._keys.get(heard.charger)
        expected = [known.seconds] if known else []
        # In the backlog of a clock that is fast, some stamp will be the time now by chance.
        if known is None or known.seconds > 0 or heard.follows_pause:
            expected.append(0.0)
        if not keys or heard.follows_pause or heard.report.kind == "status":
            for lag_s in expected:
                if abs(age_s - lag_s) <= TOLERANCE_S:
                    return lag_s
        if heard.is_prompt or (keys and _are_steady(self._held[keys[-1]], heard)):
            return age_s
        return None

    def _hold(self, heard: Heard) -> list[Dated]:
        self._last_key += 1
        self._held[str(self._last_key)] = heard
        self._keys.setdefault(heard.charger, deque()).append(str(self._last_key))
        if len(self._held) <= MAX_HELD:
            return []
        longest = max(self._keys, key=lambda charger: len(self._keys[charger]))
        return [_date(each, None) for each in self._release(longest)]

    def _release(self, charger: str) -> Iterator[Heard]:
        return (self._held.pop(key) for key in self._keys.pop(charger, ()))
