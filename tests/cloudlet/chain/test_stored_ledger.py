"""A ledger of format 1, with every kind of transaction, opens in this release.

If this fails, a change has altered a hash or a rule that stored blocks rest on. Mend the change:
the file is never made again.
"""

import shutil
from typing import get_args

from cloudlet.chain.chain import Chain
from cloudlet.chain.inspection import verify
from cloudlet.chain.store import open_ledger, read_ledger
from common.ledger.transactions import Action
from tests.support import REPOSITORY

HEAD = "0001960f1fd4cf7eee40bdc33b93077e98f9bd11c1859e2da3db3bdc35036b12"


def test_a_stored_ledger_verifies_and_a_cloudlet_starts_from_it(tmp_path):
    path = tmp_path / "ledger.sqlite"
    shutil.copy(REPOSITORY / "tests" / "stored" / "ledger-1.sqlite", path)
    with read_ledger(path) as store:
        verdict, genesis, (_, *finals) = verify(store), store.genesis(), store
    assert (verdict.valid, verdict.head) == (True, HEAD)
    kinds = {type(each.action()) for final in finals for each in final.block.transactions}
    assert kinds == set(get_args(Action))
    with open_ledger(path, genesis) as store:
        chain = Chain(genesis, store)
    assert (chain.model.round, chain.federation.committee.epoch) == (0, 2)
