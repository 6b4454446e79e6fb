"""The `ledger` commands. They read a file, and need no daemon and no network."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cloudletchain import options
from common.errors import InputError

if TYPE_CHECKING:
    from cloudlet.chain.store import LedgerStore

ledger = typer.Typer(name="ledger", help="A ledger file.", no_args_is_help=True)

LedgerFile = Annotated[Path, typer.Argument(metavar="DB", help="A ledger's SQLite file.")]


def _federation_id(typed: str) -> str:
    if len(typed := typed.strip().lower()) != 64 or typed.strip("0123456789abcdef"):
        raise InputError("--federation: it takes all 64 digits of the id")
    return typed


@contextmanager
def _sound_ledger(path: Path) -> Iterator["LedgerStore"]:
    from cloudlet.chain.store import read_ledger
    from common.ledger.transactions import RefusedError

    try:
        with read_ledger(path) as store:
            yield store
    except RefusedError as error:
        raise InputError(f"{path}: {error}") from None


@ledger.command()
def verify(
    db: LedgerFile,
    federation: Annotated[str | None, typer.Option(help="The id that it has to have.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Check every hash, signature and rule from genesis on. Exits with 1 at a bad block."""
    from cloudlet.chain import inspection

    expected = None if federation is None else _federation_id(federation)
    with _sound_ledger(db) as store:
        verdict = inspection.verify(store, expected)
    if as_json:
        options.print_json(verdict)
    elif verdict.valid:
        print(f"Valid up to block {verdict.height}.")
        print(f"head:       {verdict.head}\nfederation: {verdict.federation}")
    if not verdict.valid:
        typer.echo(f"cloudletchain: {db}: {verdict.cause}", err=True)
        raise typer.Exit(1)


@ledger.command()
def show(
    db: LedgerFile,
    height: Annotated[int | None, typer.Option(min=0, help="Only this block.")] = None,
    last: Annotated[int, typer.Option(min=1, help="How many of the latest blocks.")] = 20,
    as_json: options.AsJson = False,
) -> None:
    """List blocks and their transactions, without verifying them."""
    from cloudlet.chain.descriptions import describe_block
    from cloudletchain.ledger_views import print_block

    with _sound_ledger(db) as store:
        size = len(store)
        if height is not None and height >= size:
            raise InputError(f"{db}: it ends at block {size - 1}")
        heights = range(max(0, size - last), size) if height is None else [height]
        blocks = [describe_block(store[each]) for each in heights]
    if as_json:
        options.print_json({"height": size - 1, "blocks": blocks})
        return
    for block in blocks:
        print_block(block)


@ledger.command()
def prove(
    db: LedgerFile,
    name: Annotated[str, typer.Argument(help="A transaction's id, or a member's.")],
) -> None:
    """Print, as JSON, a proof that a transaction is in a final block."""
    from cloudlet.chain import inspection

    with _sound_ledger(db) as store:
        options.print_json(inspection.prove(store, name.strip().lower()))


@ledger.command()
def check(
    proof: Annotated[Path, typer.Argument(help="What `ledger prove` printed.")],
    federation: Annotated[str, typer.Option(help="The federation's id, which is all it trusts.")],
    as_json: options.AsJson = False,
) -> None:
    """Check a proof without the ledger. Exits with 1 if it does not hold."""
    import msgspec

    from cloudlet.chain.descriptions import describe_transaction
    from cloudlet.chain.inspection import Evidence
    from cloudletchain.ledger_views import print_proven
    from common.config import explain, read_file
    from common.ledger.blocks import MAX_BLOCK_BYTES, Genesis
    from common.ledger.transactions import RefusedError, require

    expected = _federation_id(federation)
    try:
        evidence = msgspec.json.decode(read_file(proof, 4 * MAX_BLOCK_BYTES), type=Evidence)
        genesis = Genesis(evidence.genesis)
    except ValueError as error:
        raise explain(f"{proof}: not a proof", error) from None
    try:
        require(genesis.federation.id == expected, "it is from another federation")
        header, transaction = evidence.proof.verify(genesis)
        described = describe_transaction(transaction)
    except RefusedError as error:
        if as_json:
            options.print_json({"valid": False, "cause": str(error)})
        typer.echo(f"cloudletchain: {proof}: {error}", err=True)
        raise typer.Exit(1) from None
    if as_json:
        options.print_json({"valid": True, "height": header.height, "transaction": described})
    else:
        print_proven(header.height, transaction)


@ledger.command()
def backup(
    db: LedgerFile,
    target: Annotated[Path, typer.Argument(help="A new file.")],
    as_json: options.AsJson = False,
) -> None:
    """Copy a ledger, even while its cloudlet runs, and verify the copy."""
    from cloudlet.chain.inspection import back_up

    verdict = back_up(db, target)
    if as_json:
        options.print_json(verdict)
    else:
        print(f"{target} is valid up to block {verdict.height}.")
