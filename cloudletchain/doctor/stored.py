"""Reads a member's SQLite files beside its daemon, or without it, and leaves no trace."""

import sqlite3
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlite_utils import Database

from cloudlet.chain import store
from cloudlet.chain.chain import BadBlockError, Chain
from common import storage
from common.config import Membership
from common.context import Context
from common.database import naming_errors, require_format
from common.errors import InputError
from common.findings import Finding
from common.state import State


@contextmanager
def _reading(path: Path, newest_format: int) -> Iterator[Database]:
    # Even a read-only connection makes a log and its index, or rebuilds the index after a crash.
    if not Path(f"{path}-wal").exists():
        mode = "immutable=1"
    else:
        mode = "mode=ro&readonly_shm=1" if Path(f"{path}-shm").exists() else "mode=ro"
    address = f"{path.absolute().as_uri()}?{mode}"
    with naming_errors(path), closing(sqlite3.connect(address, uri=True)) as connection:
        db = Database(connection)
        connection.execute("BEGIN")
        require_format(db, path, newest_format)
        if (damage := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise InputError(f"{path}: it is damaged: {' '.join(damage.split())}")
        yield db


def _load_state(path: Path, membership: Membership) -> State:
    with _reading(path, storage.FORMAT_VERSION) as db:
        # The daemon may have been stopped in the middle of its first start.
        if "records" not in db.table_names():
            return State()
        for federation, member in db.execute("SELECT federation, member FROM owner"):
            if (federation, member) != (membership.genesis.federation.id, membership.identity.id):
                owner = f"{member} in federation {federation[:16]}"
                raise InputError(f"{path}: this is the state of {owner}")
        return State(storage.Storage(db, path).load())


def check_state(path: Path, membership: Membership) -> Generator[Finding, None, State | None]:
    """Returns the state, if it is sound."""
    try:
        with naming_errors(path):
            exists = path.exists()
        state = _load_state(path, membership) if exists else State()
    except InputError as error:
        remedy = (
            "Check `state_file`, and that this release is the newest. If the file is damaged, "
            "never restore or delete it: revoke this member and enrol a new one."
        )
        yield Finding("state", "failed", str(error), remedy)
        return None
    yield Finding("state", "ok", "sound" if exists else "none yet; the first start makes it")
    return state


def check_ledger(path: Path, context: Context) -> Iterator[Finding]:
    """Replays it as a start would, which brings the context's federation up to date."""
    try:
        with naming_errors(path):
            if not path.exists():
                yield Finding("ledger", "ok", "none yet; it is fetched from the other cloudlets")
                return
        with _reading(path, store.FORMAT_VERSION) as db:
            blocks = store.LedgerStore(db, path)
            if blocks.genesis().header != context.genesis.header:
                raise InputError(f"{path}: this is the ledger of another federation")
            chain = Chain(context.genesis, blocks)
    except (InputError, BadBlockError) as error:
        remedy = f"Stop the cloudlet and move {path}* away. It fetches the ledger from its peers."
        yield Finding("ledger", "failed", str(error), remedy)
        return
    context.federation = chain.federation
    yield Finding("ledger", "ok", f"at block {chain.height}")
