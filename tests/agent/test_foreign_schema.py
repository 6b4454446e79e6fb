from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from agent.daemon import run_agent
from common.config import Membership
from common.errors import InputError
from common.ledger.blocks import Genesis


@pytest.mark.parametrize("field", ["blocks", "outputs"])
def test_an_agent_refuses_a_genesis_block_whose_schema_is_not_for_visits(founding, field):
    founded = replace(founding.federation, id="")
    schema = replace(founded.schema, **{field: getattr(founded.schema, field)[:-1]})
    genesis = Genesis(msgspec.msgpack.encode(replace(founded, schema=schema)))
    membership = Membership(genesis, founding.identities["station-1"], founding.root)
    config = SimpleNamespace(genesis_file=Path("genesis"))
    with pytest.raises(InputError, match=r"^genesis: its schema is not for visits"):
        run_agent(config, membership, pytest.fail)
