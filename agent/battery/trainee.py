"""A car's part in training the health model: its windows, their budgets, and the next update.

A budget is a count of steps, stored in the window's own record, and nothing lowers it. It is
charged in the commit that stores the upload. An update that never leaves has cost nothing.
"""

import secrets
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from agent.audit.accountant import epsilon_after, steps_within
from agent.audit.gate import BlockedError, ClearedUpdate, Gate
from agent.battery.history import History
from agent.battery.job import Job, Steps
from agent.battery.models import BatteryModels
from agent.battery.report import Budget
from common.battery.published import bytes_of
from common.battery.stretches import Floats
from common.battery.training_terms import DELTA, TrainingTerms, is_asked
from common.context import Context
from common.site import Record

KEPT_WINDOWS = 1024
# With fewer, an update is all but pure noise.
FEWEST_WINDOWS = 16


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
        if not self._gate.is_open or self._gate.battery_refusal(terms):
            return None
        labels = {
            cycles: self._history.label_at(cycles)
            for cycles in {each.cycles for each in self._windows.values()}
        }
        # The oldest are left out, as they may be dropped before the update is sent.
        recent = list(self._windows.items())[-KEPT_WINDOWS * 7 // 8 :]
        chosen = {k: w for k, w in recent if labels[w.cycles] and self._can_afford(w, terms)}
        if len(chosen) < FEWEST_WINDOWS:
            return None
        job = Job(
            terms,
            bytes_of(self._models.model.weights),
            b"".join(each.signals for each in chosen.values()),
            bytes_of(np.array([labels[each.cycles] for each in chosen.values()], np.float32)),
        )
        return Assignment(job, digest, tuple(chosen))

    def hand_in(self, assignment: Assignment, steps: Steps) -> None:
        try:
            update = self._gate.clear_training(assignment.model, assignment.job.terms, steps)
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

    def spend(self) -> None:
        pending, totals = self._pending.pop("next"), self._totals
        for key in pending.windows:
            steps = self._windows[key].steps + pending.update.terms.steps
            self._windows[key] = replace(self._windows[key], steps=steps)
            totals["most_steps"] = max(steps, totals.get("most_steps", 0))
        totals["updates"] = totals.get("updates", 0) + 1

    def budget(self) -> Budget:
        return Budget(
            updates_sent=self._totals.get("updates", 0),
            has_update=self._usable() is not None,
            windows=len(self._windows),
            epsilon_spent=epsilon_after(self._totals.get("most_steps", 0)),
            epsilon_limit=self._gate.demands.battery_epsilon,
            delta=DELTA,
            refusal=None if self._terms is None else self._gate.battery_refusal(self._terms),
        )
