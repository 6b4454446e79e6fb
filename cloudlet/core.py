"""A cloudlet: it keeps the chain, runs the rounds, and ranks and relays for its zones."""

from collections.abc import Sequence

from cloudlet.admission import Admissions
from cloudlet.chain.catch_up import CatchUp
from cloudlet.chain.chain import Chain
from cloudlet.chain.consensus import Consensus
from cloudlet.chain.light_server import LightServer
from cloudlet.chain.pool import Pool
from cloudlet.devices import Devices
from cloudlet.ranking import Ranking
from cloudlet.relay import Relay
from cloudlet.rounds.averaging import Averaging
from cloudlet.rounds.conductor import RoundConductor
from cloudlet.rounds.opening import Opening
from cloudlet.rounds.uploads import Uploads
from common.context import Context, Packet
from common.core import Core, Effects
from common.ledger.blocks import FinalBlock
from common.model.published import REFERENCE_MODEL


class CloudletCore(Core):
    def __init__(self, context: Context, archive: Sequence[FinalBlock]) -> None:
        """Whoever drives it adds each effect's blocks to `archive`, which starts with genesis."""
        self.chain = chain = Chain(context.genesis, archive)
        context.federation = chain.federation
        self.pool = pool = Pool(context)
        self.uploads = uploads = Uploads(context)
        self._catch_up = catch_up = CatchUp(context, chain, pool)
        self._light_server = LightServer(context, chain, catch_up)
        opening = Opening(context, chain, uploads)
        averaging = Averaging(context, chain, opening)
        conductor = RoundConductor(context, chain, uploads, opening, averaging)
        self.consensus = Consensus(context, chain, pool, conductor, catch_up)
        # Each may act on what those before it have just learned.
        keeping = [catch_up, pool, uploads, opening, averaging, conductor, self.consensus]
        serving = [self._light_server, Admissions(context, chain, pool)]
        self.ranking, self.devices = Ranking(context), Devices(context)
        super().__init__(context, [*keeping, *serving, self.ranking, Relay(context), self.devices])

    def last_will(self) -> Packet:
        return self._light_server.last_will()

    def take_effects(self) -> Effects:
        return super().take_effects()._replace(blocks=self.chain.take_unsaved())

    def status(self) -> dict[str, object]:
        federation, me = self.context.federation, self.context.identity.id
        rounds, models = federation.progress.rounds, federation.progress.models
        peers, roster = self._catch_up.peers(), federation.roster
        return super().status() | {
            "height": self.chain.height,
            "head": self.chain.head.header.hash.hex(),
            "is_validator": me in roster.validators,
            "is_on_committee": me in federation.committee.members,
            "peers": peers,
            "has_quorum": len({me, *peers} & roster.validators.keys()) >= roster.quorum,
            "pooled": len(self.pool),
            "zones": federation.zones_served_by(me),
            "uploads": len(self.uploads),
            "cohorts": {str(each.number): each.cohort.size for each in rounds if each.cohort},
            "model_round": models[-1].round if models else REFERENCE_MODEL,
            "battery_rounds": {
                str(each.number): each.battery_verdict for each in rounds if each.battery_model
            },
        }
