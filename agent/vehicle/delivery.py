"""Sees an upload through: sends it until a quorum has stored it, then learns what became of it."""

import secrets
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from agent.light_client import LightClient
from common.context import Cleared, Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.ledger.merkle import is_among
from common.messages import CohortReply, CohortRequest, Upload, UploadStored
from common.site import Record
from common.wire import Signed

LONGEST_PAUSE_TICKS = 32


class Participation(Record, frozen=True, kw_only=True):
    round: int
    visits: int
    noise_multiplier: float
    digest: bytes
    # False if one cloudlet could decrypt it alone.
    needs_cohort: bool
    is_acknowledged: bool = False
    # Whether it is in a cohort that may be opened. None until that is known, and for good if never.
    in_cohort: bool | None = None

    @property
    def is_void(self) -> bool:
        """Never to be opened."""
        return self.in_cohort is False and self.needs_cohort


class Delivery(Duty):
    def __init__(
        self, context: Context, ledger: LightClient, release: Callable[[int], None]
    ) -> None:
        """`release` is given the number of a round whose upload has turned out void."""
        super().__init__(context)
        self.rounds = context.state.table("rounds", Participation)
        self._ledger = ledger
        self._release = release
        self._stored_by: set[str] = set()
        self._pause_ticks = self._ticks_to_wait = 0

    def post(self, upload: Cleared[Upload], participation: Participation) -> None:
        self.rounds[str(participation.round)] = participation
        self.context.keep(upload)
        self._stored_by = set()
        self._pause_ticks = self._ticks_to_wait = 0

    def has_delivered(self, number: int) -> bool:
        return str(number) in self.rounds and self.rounds[str(number)].is_acknowledged

    def _undelivered(self) -> Participation | None:
        ours = self.rounds.get(str(self.federation.open_round(self.context.now)))
        return None if ours is None or ours.is_acknowledged else ours

    def _in_doubt(self) -> list[Participation]:
        """Those whose round has a cohort that may be opened, with or without them.

        Acknowledged ones too: the cloudlets that gave their word may have been replaced since.
        """
        opened = (each for each in self.federation.progress.rounds if each.may_be_opened)
        ours = (self.rounds.get(str(each.number)) for each in opened)
        return [each for each in ours if each is not None and each.in_cohort is None]

    def handlers(self) -> Handlers:
        return {UploadStored: self._on_stored, CohortReply: self._on_cohort}

    def topics(self) -> Iterable[str]:
        if self._undelivered():
            yield self.context.topic(UploadStored, self.context.identity.id, "+")
        if self._in_doubt():
            yield self.context.topic(CohortReply, self.context.identity.id, "+")

    def _on_stored(self, signed: Signed[UploadStored]) -> None:
        ours, roster = self._undelivered(), self.federation.roster
        if ours is not None and signed.message.digest == ours.digest:
            self._stored_by.add(signed.sender)
            if len(self._stored_by & roster.validators.keys()) >= roster.quorum:
                self.rounds[str(ours.round)] = replace(ours, is_acknowledged=True)
                self.context.forget(Upload)
                self.context.log.info("a quorum has stored its upload for round %d", ours.round)

    def _on_cohort(self, signed: Signed[CohortReply]) -> None:
        for ours in self._in_doubt():
            final = self.federation.progress.find(ours.round)
            if ours.round == signed.message.round and final and (cohort := final.cohort):
                verdict = is_among(ours.digest, signed.message.around, cohort.root, cohort.size)
                if verdict is None:
                    raise BadMessageError("forged", "it proves nothing about the cohort")
                self._settle(ours, in_cohort=verdict)

    def _settle(self, ours: Participation, *, in_cohort: bool) -> None:
        ours = self.rounds[str(ours.round)] = replace(ours, in_cohort=in_cohort)
        if ours.is_void:
            self._release(ours.round)

    def on_ledger(self) -> None:
        current = self.federation.progress.round
        if current is None or current.cohort is not None or str(current.number) not in self.rounds:
            self.context.forget(Upload)
        for each in self.federation.progress.rounds:
            ours = self.rounds.get(str(each.number))
            if ours and ours.in_cohort is None and each.is_over and not each.may_be_opened:
                self._settle(ours, in_cohort=False)
        self._ask()

    def on_connection(self) -> None:
        self._pause_ticks = self._ticks_to_wait = 0
        self._ask()

    def _ask(self) -> None:
        for ours in self._in_doubt():
            cloudlet = secrets.choice(self._ledger.present())
            self.context.send(CohortRequest(ours.round, cloudlet, ours.digest))

    def tick(self) -> None:
        self._ticks_to_wait -= 1
        if self._ticks_to_wait > 0 or self.context.online_since is None:
            return
        if self._undelivered():
            if not self._ledger.require_fresh():
                return
            self.context.send_kept(Upload)
        elif self._in_doubt():
            self._ask()
        else:
            return
        self._pause_ticks = self._ticks_to_wait = min(
            2 * self._pause_ticks + 1, LONGEST_PAUSE_TICKS
        )
