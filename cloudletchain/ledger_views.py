"""Blocks and transactions for the terminal."""

from datetime import UTC, datetime

from cloudlet.chain.descriptions import BlockView, describe_transaction
from common.ledger.transactions import Transaction


def print_block(block: BlockView) -> None:
    mined_at = f"{datetime.fromtimestamp(block.time, UTC):%Y-%m-%d %H:%M:%S} UTC"
    how = f"{mined_at}, mined by {block.miner}, signed by {len(block.signers)}"
    print(f"Block {block.height} {block.hash[:16]}: {how if block.height else 'genesis'}")
    for transaction in block.transactions:
        print(f"  {transaction.id[:16]} {transaction.type:<14} {transaction.summary}")


def print_proven(height: int, transaction: Transaction) -> None:
    described = describe_transaction(transaction)
    print(f"Valid. Block {height} holds: {described.type} {described.summary}")
