"""How an input is doing, for `agent status` and the log."""

from collections import Counter
from collections.abc import Mapping

from common.context import Context
from common.core import Duty


class InputHealth(Duty):
    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context)
        self.counts: Counter[str] = Counter()
        self.details: dict[str, object] = {}
        self._name = name
        self._heard_at: float | None = None
        self._fault: str | None = None

    def succeeded(self, now: float) -> None:
        if self._fault is not None:
            self.context.log.info("%s: working again", self._name)
        self._heard_at, self._fault = now, None

    def failed(self, fault: str) -> None:
        """A fault that lasts is logged once."""
        if fault != self._fault:
            self.context.log.warning("%s: %s", self._name, fault)
        self._fault = fault

    @property
    def is_failing(self) -> bool:
        return self._fault is not None

    @property
    def age_s(self) -> float | None:
        return None if self._heard_at is None else max(0.0, self.context.now - self._heard_at)

    def status(self) -> Mapping[str, object]:
        state = "failing" if self._fault else "waiting" if self._heard_at is None else "ok"
        fault = {"fault": self._fault} if self._fault else {}
        shown = {"state": state, "age_s": self.age_s, **fault, **self.counts, **self.details}
        return {"inputs": {self._name: shown}}
