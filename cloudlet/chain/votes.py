"""The votes heard at one height: checked once, counted, and bounded however the liars vote."""

from common.errors import BadMessageError
from common.federation import Federation
from common.identity import Identity
from common.ledger.blocks import Phase, vote_covered
from common.ledger.messages import Tally


class Votes:
    def __init__(self, federation: Federation, height: int) -> None:
        self._federation_id = federation.id
        self._roster = federation.roster
        self._height = height
        self._tallies: dict[tuple[int, Phase], dict[bytes | None, dict[str, bytes]]] = {}
        self._latest_turn: dict[str, int] = {}

    def _covered(self, turn: int, phase: Phase, block_hash: bytes | None) -> bytes:
        return vote_covered(self._federation_id, self._height, turn, phase, block_hash)

    def cast(self, identity: Identity, turn: int, phase: Phase, block_hash: bytes | None) -> Tally:
        signature = identity.signing_key.sign(self._covered(turn, phase, block_hash))
        tally = Tally(turn, phase, block_hash, {identity.id: signature})
        self._record(tally, tally.signatures)
        return tally

    def require_genuine(self, tally: Tally, signatures: dict[str, bytes]) -> None:
        covered = self._covered(tally.turn, tally.phase, tally.block_hash)
        for voter, signature in signatures.items():
            validator = self._roster.validators.get(voter)
            if validator is None or not validator.has_signed(covered, signature):
                raise BadMessageError("forged", "a vote is not a validator's")

    def add(self, tally: Tally) -> None:
        """A voter's second vote in a phase counts only as part of a quorum, which others act on."""
        by_block = self._tallies.get((tally.turn, tally.phase), {})
        is_quorum = len(tally.signatures) >= self._roster.quorum
        known = (
            by_block.get(tally.block_hash, {})
            if is_quorum
            else self.voters(tally.turn, tally.phase)
        )
        if new := {voter: each for voter, each in tally.signatures.items() if voter not in known}:
            self.require_genuine(tally, new)
            self._record(tally, new)

    def _record(self, tally: Tally, signatures: dict[str, bytes]) -> None:
        by_block = self._tallies.setdefault((tally.turn, tally.phase), {})
        by_block.setdefault(tally.block_hash, {}).update(signatures)
        for voter in signatures:
            self.note_turn(voter, tally.turn)

    def note_turn(self, validator: str, turn: int) -> None:
        self._latest_turn[validator] = max(turn, self._latest_turn.get(validator, 0))

    def voters(self, turn: int, phase: Phase) -> set[str]:
        return {voter for each in self._tallies.get((turn, phase), {}).values() for voter in each}

    def quorum(self, turn: int, phase: Phase) -> Tally | None:
        """For one block, or for none. There cannot be two."""
        for block_hash, signatures in self._tallies.get((turn, phase), {}).items():
            if len(signatures) >= self._roster.quorum:
                return Tally(turn, phase, block_hash, dict(signatures))
        return None

    def in_turn(self, turn: int) -> list[Tally]:
        return [
            Tally(turn, phase, block_hash, dict(signatures))
            for (at, phase), by_block in self._tallies.items()
            if at == turn
            for block_hash, signatures in by_block.items()
        ]

    @property
    def turn_reached(self) -> int:
        """The latest turn that more validators have reached than may be lying."""
        turns = sorted(self._latest_turn.values(), reverse=True)
        return turns[self._roster.faults] if len(turns) > self._roster.faults else 0

    def keep_around(self, turn: int) -> None:
        """Forget other turns. Whatever of them still matters is sent again, or backs a proposal."""
        self._tallies = {
            key: each for key, each in self._tallies.items() if abs(key[0] - turn) <= 1
        }
