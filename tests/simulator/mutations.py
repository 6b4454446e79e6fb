"""Ways to break the protocol, each of which the simulator has to notice."""

from unittest import mock

from msgspec.structs import replace

from cloudlet.chain.mining import Miner
from cloudlet.chain.tendermint import Tendermint
from cloudlet.rounds.conductor import RoundConductor
from cloudlet.rounds.opening import Opening
from cloudlet.rounds.uploads import Uploads
from common.digests import DIGEST_BYTES
from common.sequences import chunks


def _always(result):
    """Unlike a mock, it keeps no record of its calls."""
    return lambda *_: result


def without_locking():
    return mock.patch.object(Tendermint, "_lock_allows", _always(True))


def opening_what_it_holds():
    """Each member answers for its own uploads, not for the ledger's cohort."""
    follow_ledger = Opening.on_ledger

    def on_ledger(self):
        follow_ledger(self)
        if self.current is not None:
            self.current.roll = chunks(self._uploads.roll(), DIGEST_BYTES)

    return mock.patch.object(Opening, "on_ledger", on_ledger)


def ignoring_acknowledgements():
    return mock.patch.object(Uploads, "leaves_out", _always(False))


def trusting_the_miner():
    """Whatever uploads or sums its block claims to rest on."""
    return mock.patch.object(RoundConductor, "approves", _always(True))


def forgetting_votes():
    """At a restart."""
    start = Tendermint.__init__

    def forgetful(self, context, judge, standing, blocks):
        start(self, context, judge, replace(standing, step="propose", votes=()), blocks)

    return mock.patch.object(Tendermint, "__init__", forgetful)


def without_reminders():
    return mock.patch.object(Tendermint, "reminder", _always(((), None)))


def never_sleeping():
    return mock.patch.object(Miner, "has_work", _always(True))
