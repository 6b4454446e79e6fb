"""The site as it is now, for inputs that change it while the agent runs."""

from collections.abc import Mapping

from common.site import Record, Site

# Where a visit happens: a bank by its index, or a charge point, whichever bank that is in.
Place = int | str


class SitePlan(Record, frozen=True):
    site: Site
    # Without offers, cars forget the site within minutes. Visits still count.
    is_offered: bool = True
    # Each charge point's bank, where the input can tell them apart.
    points: Mapping[str, int] = {}
    # The point that each name in a log stands for, by that name in lower case.
    point_names: Mapping[str, str] = {}
    # Points that are taken, whether or not a visit was reported there.
    occupied_since: Mapping[str, float] = {}
    # When each point was last known to be free. A visit from before then no longer holds it.
    freed_at: Mapping[str, float] = {}

    def bank_of(self, place: Place) -> int | None:
        if isinstance(place, str):
            return self.points.get(place)
        return place if place < len(self.site.banks) else None

    def places_in(self, bank: int) -> list[Place]:
        return [bank, *(point for point, its in self.points.items() if its == bank)]

    def successor_of(self, bank: int, former: "SitePlan") -> int | None:
        """The index that one of the former plan's banks has now."""
        places = former.places_in(bank)
        banks = (self.bank_of(place) for place in places[1:] or places)
        return next((each for each in banks if each is not None), None)
