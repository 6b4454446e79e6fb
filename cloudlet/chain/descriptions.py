"""Blocks and transactions in words."""

from common.ledger import transactions as acts
from common.ledger.blocks import FinalBlock
from common.site import Record


class TransactionView(Record, frozen=True):
    id: str
    type: str
    summary: str


class BlockView(Record, frozen=True):
    height: int
    hash: str
    time: float
    miner: str
    turn: int
    signers: list[str]
    transactions: list[TransactionView]


def _summary(action: acts.Action) -> str:
    match action:
        case acts.Enrol():
            return f"{action.member.id}, a {action.invitation.role}"
        case acts.Register(cloudlet=member) | acts.Revoke(member=member):
            return member
        case acts.AddSites():
            return f"{len(action.places)} site(s), changing {len(action.zones)} zone(s)"
        case acts.Deal():
            return f"key epoch {action.committee.epoch} to {', '.join(action.committee.members)}"
        case acts.RollBack():
            return f"the model of round {action.model.round}"
        case acts.StartBattery(start=start):
            return f"hash {start.model.hex()[:16]}, at noise {start.terms.noise_multiplier:g}"
        case _:
            return f"round {action.round}, {_round_summary(action)}"


def _round_summary(action: acts.RoundAction) -> str:
    match action:
        case acts.OpenRound():
            return f"for {action.min_cohort} cars or more"
        case acts.CommitCohort(cohort=cohort):
            return f"{cohort.size} uploads, root {cohort.root.hex()[:16]}"
        case _ if action.digest is not None:
            return f"hash {action.digest.hex()[:16]}"
        case _:
            return action.verdict if isinstance(action, acts.PublishBattery) else "no model"


def members_named(action: acts.Action) -> tuple[str, ...]:
    match action:
        case acts.Enrol():
            return (action.member.id,)
        case acts.Register(cloudlet=member) | acts.Revoke(member=member):
            return (member,)
        case acts.AddSites():
            return tuple(place.id for place in action.places)
        case acts.Deal():
            return action.committee.members
        case _:
            return ()


def describe_transaction(transaction: acts.Transaction) -> TransactionView:
    action = transaction.action()
    return TransactionView(transaction.id, action.name, _summary(action))


def describe_block(final: FinalBlock) -> BlockView:
    header, transactions = final.header, final.block.transactions
    if header.height == 0:
        views = [TransactionView(each.id, "found", "the federation") for each in transactions]
    else:
        views = [describe_transaction(transaction) for transaction in transactions]
    signers = sorted(final.commit.signatures)
    return BlockView(
        header.height, header.hash.hex(), header.time, header.miner, header.turn, signers, views
    )
