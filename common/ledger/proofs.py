"""What can be verified from the genesis block without the blocks in between."""

from collections.abc import Iterable
from typing import NamedTuple

from common.federation import Roster
from common.ledger.blocks import Commit, Genesis, Header, require_final
from common.ledger.merkle import Inclusion
from common.ledger.transactions import RefusedError, Transaction
from common.site import Record


class Checkpoint(Record, frozen=True):
    header: Header
    commit: Commit
    # The new roster, if this block changed it.
    roster: Roster | None = None


class Trusted(NamedTuple):
    """A final header, and the cloudlets that sign the next."""

    header: Header
    roster: Roster


def follow(federation_id: str, start: Trusted, checkpoints: Iterable[Checkpoint]) -> Trusted:
    """They may skip any block but one that changes the roster. Raises RefusedError."""
    header, roster = start
    for checkpoint in checkpoints:
        if checkpoint.header.height <= header.height:
            continue
        require_final(federation_id, roster, checkpoint.header, checkpoint.commit)
        header, roster = checkpoint.header, checkpoint.roster or roster
        if roster.digest != header.next_roster:
            raise RefusedError(f"block {header.height} names another roster")
    return Trusted(header, roster)


class Proof(Record, frozen=True):
    """That a transaction is in a final block, which is the last of the checkpoints."""

    checkpoints: tuple[Checkpoint, ...]
    inclusion: Inclusion

    def verify(self, genesis: Genesis) -> tuple[Header, Transaction]:
        """Raises RefusedError."""
        start = Trusted(genesis.header, genesis.federation.roster)
        header, _ = follow(genesis.federation.id, start, self.checkpoints)
        if not self.inclusion.leads_to(header.root, header.size):
            raise RefusedError(f"the transaction is not in block {header.height}")
        return header, Transaction.from_leaf(self.inclusion.entry)
