"""The final blocks, the federation that they lead to, and the making and checking of the next."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count

from msgspec.structs import replace

from cloudlet.chain import battery_rules, round_rules, rules
from common.federation import Federation
from common.ledger import merkle
from common.ledger.blocks import (
    MAX_BLOCK_BYTES,
    MAX_TRANSACTIONS,
    Block,
    FinalBlock,
    Genesis,
    Header,
    miner_order,
    require_final,
    tree_of,
)
from common.ledger.proofs import Checkpoint, Proof
from common.ledger.transactions import (
    CommitCohort,
    Enrol,
    PublishBattery,
    PublishModel,
    RefusedError,
    StartBattery,
    Transaction,
    require,
)
from common.model.published import Model, decode_model

# Whether a transaction's signatures have been checked already.
IsChecked = Callable[[Transaction], bool]


class BadBlockError(RefusedError):
    def __init__(self, height: int, cause: object) -> None:
        super().__init__(f"block {height}: {cause}")
        self.height = height


def require_intact(federation: Federation, block: Block) -> None:
    """The header is what gets signed, so the rest must be just what the header names."""
    header, transactions = block.header, block.transactions
    require(0 < header.size == len(transactions), "it is empty, or miscounts its transactions")
    require(sum(each.size for each in transactions) <= MAX_BLOCK_BYTES, "it is too large")
    require(tree_of(transactions).root == header.root, "its transactions do not match its root")
    for transaction in transactions:
        round_rules.require_annex(federation, transaction.action(), transaction.annex)


class Chain:
    """`archive` holds the stored blocks from genesis on. The caller adds `take_unsaved` to it.

    Raises BadBlockError. The archive's signatures are checked again only if `is_suspect`.
    """

    def __init__(
        self, genesis: Genesis, archive: Sequence[FinalBlock], *, is_suspect: bool = False
    ) -> None:
        self.genesis = genesis
        self.federation = genesis.federation
        self.head = genesis.final
        # The blocks that changed the roster, which a proof cannot skip.
        self.handovers: list[Checkpoint] = []
        # By digest or root: the models, check set and rolls that the federation still names.
        self.annexes: dict[bytes, bytes] = {}
        # The last height at which each part of the federation, or each zone, changed.
        self.changed_at = {"anything": 0, "committee": 0, "progress": 0}
        self.zone_changed_at: dict[str, int] = {}
        # Each member's enrolment, as a height and a position.
        self.enrolments: dict[str, tuple[int, int]] = {}
        self._archive = archive
        self._unsaved: list[FinalBlock] = []
        # Those who enrolled in one block all ask for their proofs at once.
        self._tree_at = lru_cache(maxsize=4)(self._build_tree)
        for height in range(1, len(archive)):
            self._extend(archive[height], is_suspect, lambda _: not is_suspect)

    @property
    def height(self) -> int:
        return self.head.header.height

    @property
    def model(self) -> Model | None:
        models, schema = self.federation.progress.models, self.federation.schema
        return decode_model(schema, self.annexes[models[-1].digest]) if models else None

    def final_at(self, height: int) -> FinalBlock:
        unsaved = height - self.height + len(self._unsaved) - 1
        return self._unsaved[unsaved] if unsaved >= 0 else self._archive[height]

    def take_unsaved(self) -> list[FinalBlock]:
        unsaved, self._unsaved = self._unsaved, []
        return unsaved

    def miner_of(self, turn: int) -> str:
        order = miner_order(self.federation.id, self.height + 1, self.federation.roster)
        return order[turn % len(order)]

    def mine(self, candidates: Iterable[Transaction], turn: int, now: float) -> Block | None:
        """The next block, from those candidates that apply and fit. None if none does."""
        time_ms = max(int(now * 1000), self.head.header.time_ms)
        draft, room = rules.Draft(self.federation, time_ms / 1000), MAX_BLOCK_BYTES
        taken: list[Transaction] = []
        for transaction in candidates:
            if transaction.size <= room and len(taken) < MAX_TRANSACTIONS:
                with suppress(RefusedError):
                    draft.apply(transaction.action())
                    taken.append(transaction)
                    room -= transaction.size
        if not taken:
            return None
        after = draft.finish()
        header = Header(
            height=self.height + 1,
            previous=self.head.header.hash,
            time_ms=time_ms,
            turn=turn,
            miner=self.miner_of(turn),
            root=tree_of(taken).root,
            size=len(taken),
            roster=self.federation.roster.digest,
            next_roster=after.roster.digest,
            state=after.digest,
        )
        attempts = (replace(header, nonce=nonce) for nonce in count())
        return Block(next(h for h in attempts if h.shows_work(after.work_bits)), tuple(taken))

    def execute(self, block: Block, is_checked: IsChecked) -> Federation:
        """The federation after `block`, were it the next. Raises RefusedError."""
        header, head, before = block.header, self.head.header, self.federation
        follows = (header.height, header.previous) == (head.height + 1, head.hash)
        require(follows and header.time_ms >= head.time_ms, "it does not follow the block before")
        require(header.roster == before.roster.digest, "it names other cloudlets")
        require(header.miner == self.miner_of(header.turn), "it was not its miner's turn")
        require(header.shows_work(before.work_bits), "it lacks its proof of work")
        require_intact(before, block)
        draft = rules.Draft(before, header.time)
        for transaction in block.transactions:
            action = transaction.action()
            if not is_checked(transaction):
                rules.require_authority(before, transaction, action)
            draft.apply(action)
        after = draft.finish()
        agrees = (header.next_roster, header.state) == (after.roster.digest, after.digest)
        require(agrees, "its transactions do not lead to the state that it names")
        return after

    def append(self, final: FinalBlock, is_checked: IsChecked = lambda _: False) -> None:
        self._extend(final, True, is_checked)
        self._unsaved.append(final)

    def _extend(self, final: FinalBlock, checks_commit: bool, is_checked: IsChecked) -> None:
        before = self.federation
        try:
            if checks_commit:
                require_final(before.id, before.roster, final.header, final.commit)
            self.federation = self.execute(final.block, is_checked)
        except RefusedError as error:
            raise BadBlockError(self.height + 1, error) from None
        self.head = final
        self._note_changes(before, self.federation)
        self._index(final.block)

    def _note_changes(self, before: Federation, after: Federation) -> None:
        changes = {
            "anything": after.digest != before.digest,
            "committee": after.committee is not before.committee,
            "progress": after.progress is not before.progress,
        }
        self.changed_at |= {part: self.height for part, changed in changes.items() if changed}
        if after.atlas is not before.atlas:
            changed = (zone for zone in after.atlas.zones if zone is not before.zone.get(zone.id))
            self.zone_changed_at |= {zone.id: self.height for zone in changed}
        if after.roster.digest != before.roster.digest:
            self.handovers.append(Checkpoint(self.head.header, self.head.commit, after.roster))

    def _index(self, block: Block) -> None:
        for position, transaction in enumerate(block.transactions):
            match transaction.action():
                case Enrol(member=member):
                    self.enrolments[member.id] = (self.height, position)
                case CommitCohort(cohort=cohort):
                    self.annexes[cohort.root] = transaction.annex
                case PublishModel(digest=bytes(digest)) | PublishBattery(digest=bytes(digest)):
                    self.annexes[digest] = transaction.annex
                case StartBattery(start=start):
                    parts = battery_rules.parts_of(transaction.annex)
                    self.annexes[start.model], self.annexes[start.checks] = parts
        progress = self.federation.progress
        named = [model.digest for model in progress.models] + [*progress.battery_lineage]
        named += [progress.battery_start.checks] if progress.battery_start else []
        named += [each.cohort.root for each in progress.rounds if each.cohort is not None]
        self.annexes = {name: self.annexes[name] for name in named if name in self.annexes}

    def checkpoints(self, after: int, up_to: int) -> tuple[Checkpoint, ...]:
        """What takes a light client from one height to another."""
        way = [each for each in self.handovers if after < each.header.height <= up_to]
        if after < up_to and not (way and way[-1].header.height == up_to):
            final = self.head if up_to == self.height else self.final_at(up_to)
            way.append(Checkpoint(final.header, final.commit))
        return tuple(way)

    def _build_tree(self, height: int) -> merkle.Tree:
        return tree_of(self.final_at(height).block.transactions)

    def prove(self, height: int, position: int) -> Proof:
        return Proof(self.checkpoints(0, height), self._tree_at(height).inclusion(position))
