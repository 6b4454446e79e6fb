"""A car's part in training the health model: its windows, their budgets, and the next update.

A budget is a count of steps, stored in the window's own record, and nothing lowers it. It is
charged in the commit that stores the upload. An update that never leaves has cost nothing.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from agent.audit.accountant import epsilon_after, steps_within
from agent.audit.checks import Fault
from agent.audit.demands import battery_refusal
from agent.audit.gate import BlockedError, ClearedUpdate, Gate
from agent.audit.log import Budget
from agent.battery.history import History
from agent.battery.job import Job, Steps
from agent.battery.models import BatteryModels
from common.battery.published import bytes_of
from common.battery.stretches import Floats
from common.battery.training_terms import DEFAULT_TERMS, DELTA, TrainingTerms, is_asked
from common.context import Context
from common.site import Record

KEPT_WINDOWS = 1024
# With fewer, an update is all but pure noise.
FEWEST_WINDOWS = 16
SAMPLED_WINDOWS = 256


class Window(Record, frozen=True, array_like=True):
    cycles: float
    signals: bytes
    steps: int = 0


class Pending(Record, frozen=True):
    update: ClearedUpdate
    windows: tuple[str, ...]


@dataclass(frozen=True)
class Assignment:
    job: Job
    model: bytes
    windows: tuple[str, ...]


class Trainee:
    def __init__(
        self, context: Context, gate: Gate, models: BatteryModels, history: History
    ) -> None:
        self._context = context
        self._gate = gate
        self._models = models
        self._history = history
        self._windows = context.state.table("battery_windows", Window)
        self._pending = context.state.table("battery_update", Pending)
        self._totals = context.state.table("battery_totals", int)

    def add(self, windows: Floats) -> None:
        for window in windows:
            self._windows[secrets.token_hex(8)] = Window(self._history.use.cycles, bytes_of(window))
        self._windows.keep_newest(KEPT_WINDOWS)

    @property
    def _terms(self) -> TrainingTerms | None:
        start = self._context.federation.progress.battery_start
        return None if start is None else start.terms

    def _can_afford(self, window: Window, terms: TrainingTerms) -> bool:
        return window.steps + terms.steps <= steps_within(self._gate.demands.battery_epsilon)

    def _usable(self) -> ClearedUpdate | None:
        """Not one of an older model, nor one that a stricter config no longer allows."""
        if (pending := self._pending.get("next")) is None or not self._models.is_latest:
            return None
        update, windows = pending.update, [self._windows.get(key) for key in pending.windows]
        is_current = (update.model, update.terms) == (self._models.digest, self._terms)
        is_afforded = all(each and self._can_afford(each, update.terms) for each in windows)
        return update if is_current and is_afforded else None

    def assignment(self) -> Assignment | None:
        """The training that is due, if any."""
        terms, digest = self._terms, self._models.digest
        if terms is None or digest is None or not self._models.is_latest or self._usable():
            return None
        if (refusal := battery_refusal(terms)) is not None:
            self._gate.verdicts.refused("battery update", refusal)
        if refusal is not None or not self._gate.is_open:
            return None
        labels = {
            cycles: self._history.label_at(cycles)
            for cycles in {each.cycles for each in self._windows.values()}
        }
        # The oldest are left out, as they may be dropped before the update is sent.
        recent = list(self._windows.items())[-KEPT_WINDOWS * 7 // 8 :]
        labelled = {key: window for key, window in recent if labels[window.cycles]}
        chosen = {
            key: window for key, window in labelled.items() if self._can_afford(window, terms)
        }
        if len(chosen) < FEWEST_WINDOWS <= len(labelled):
            self._gate.verdicts.refused(
                "battery update", Fault("budget", "its windows' budgets are spent")
            )
        if len(chosen) < FEWEST_WINDOWS:
            return None
        job = self._job(terms, [(each.signals, labels[each.cycles]) for each in chosen.values()])
        return Assignment(job, digest, tuple(chosen))

    def sample(self) -> Job:
        """For its owner's `audit report`: the model in use, and the newest labelled windows."""
        newest = list(self._windows.values())[-SAMPLED_WINDOWS:]
        labels = {
            each.signals: self._history.label_at(each.cycles) or self._history.health
            for each in newest
        }
        return self._job(self._terms or DEFAULT_TERMS, [pair for pair in labels.items() if pair[1]])

    def _job(self, terms: TrainingTerms, labelled: Sequence[tuple[bytes, float | None]]) -> Job:
        windows, health = b"".join(each for each, _ in labelled), [each for _, each in labelled]
        return Job(terms, bytes_of(self._models.model.weights), windows, bytes_of(np.array(health)))

    def hand_in(self, assignment: Assignment, steps: Steps) -> None:
        try:
            update = self._gate.clear_training(assignment.model, assignment.job, steps)
        except BlockedError:
            return
        self._pending["next"] = Pending(update, assignment.windows)
        self._context.log.info("its battery update has passed the audit")

    def update_for_round(self) -> ClearedUpdate | None:
        federation, update = self._context.federation, self._usable()
        current, me = federation.progress.round, self._context.identity.id
        if update is None or current is None or not current.trains_battery:
            return None
        is_wanted = is_asked(federation.id, current.number, current.fleet_size, me)
        return update if is_wanted and update.model == current.battery_model else None

    def discard(self) -> None:
        self._pending.clear()

    def spend(self) -> None:
        pending, totals = self._pending.pop("next"), self._totals
        for key in pending.windows:
            steps = self._windows[key].steps + pending.update.terms.steps
            self._windows[key] = replace(self._windows[key], steps=steps)
            totals["most_steps"] = max(steps, totals.get("most_steps", 0))
        totals["updates"] = totals.get("updates", 0) + 1

    def budget(self) -> Budget:
        terms, most = self._terms or DEFAULT_TERMS, steps_within(self._gate.demands.battery_epsilon)
        left = [max(0, most - each.steps) // terms.steps for each in self._windows.values()]
        refusal = battery_refusal(terms)
        return Budget(
            updates_sent=self._totals.get("updates", 0),
            has_update=self._usable() is not None,
            windows=len(left),
            windows_left=sum(map(bool, left)),
            updates_left=max(left, default=0),
            epsilon_spent=epsilon_after(self._totals.get("most_steps", 0)),
            epsilon_limit=self._gate.demands.battery_epsilon,
            delta=DELTA,
            refusal=None if refusal is None else refusal.detail,
        )
