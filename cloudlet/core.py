"""A cloudlet: it ranks and relays for its zones and, if on the committee, runs the rounds."""

from cloudlet.ranking import Ranking
from cloudlet.relay import Relay
from cloudlet.rounds.cohort import Cohorts
from cloudlet.rounds.opening import Opening
from common.agreement import ModelFollower
from common.core import Context, Core, Duty


class CloudletCore(Core):
    def __init__(self, context: Context) -> None:
        federation, me = context.federation, context.identity.id
        self.zones = [zone for zone, servers in federation.servers.items() if me in servers]
        self.models = ModelFollower(context)
        self.cohorts = Cohorts(context)
        duties: list[Duty] = [self.models, Ranking(context, self.zones), Relay(context, self.zones)]
        if me in federation.committee.members:
            duties += [self.cohorts, Opening(context, self.cohorts, self.models)]
        super().__init__(context, duties)

    def status(self) -> dict[str, object]:
        cohorts = {
            number: len(record.cohort.uploads) for number, record in self.cohorts.final.items()
        }
        return super().status() | {
            "zones": self.zones,
            "cohorts": cohorts,
            "model_round": self.models.round,
        }
