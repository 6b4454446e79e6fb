"""Station files of any layout, merged into one list of sites."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from common.errors import InputError
from common.files import chargers
from common.files.catalogues.entries import ChargePoint, Entry, WholeSite
from common.files.catalogues.layouts import StationLayout, load_layouts
from common.files.catalogues.listings import Listing, SkippedError
from common.files.catalogues.reading import open_listings
from common.files.forecourts import IMPLAUSIBLE_PRICE
from common.files.table import quoted
from common.site import Site

Points = dict[str, tuple[int, int]]


@dataclass(frozen=True)
class Stations:
    """Charging sites by name, then forecourts by name.

    `points` maps a charge point's id to its index in `sites` and in that site's `banks`.
    `skipped` counts rows by reason, except "implausible price", which counts single prices.
    `notes` counts what was mended or assumed in the rows that were kept.
    """

    sites: tuple[Site, ...]
    points: Mapping[str, tuple[int, int]]
    skipped: Counter[str]
    notes: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class StationReport:
    """What one file gave. Each of its rows is either kept or skipped."""

    layout: str
    rows: int
    kept: int
    skipped: Counter[str]
    notes: Counter[str]
    sites: tuple[Site, ...]


def read_stations(paths: Sequence[Path]) -> Stations:
    catalogue = _Catalogue()
    for path in dict.fromkeys(paths):
        catalogue.read(path)
    sites, points = catalogue.assemble()
    skipped, notes = catalogue.skipped, catalogue.notes
    skipped += Counter({IMPLAUSIBLE_PRICE: notes.pop(IMPLAUSIBLE_PRICE, 0)})
    if paths and not sites:
        reasons = ", ".join(f"{reason}: {rows}" for reason, rows in skipped.most_common())
        raise InputError(f"{', '.join(map(str, paths))}: no row is a usable station ({reasons})")
    return Stations(sites, points, skipped, notes)


def inspect_stations(path: Path) -> StationReport:
    """Raises UnknownLayoutError if it is no station file."""
    catalogue = _Catalogue()
    layout = catalogue.read(path)
    sites, _ = catalogue.assemble()
    kept, skipped = len(catalogue.entries), catalogue.skipped
    return StationReport(layout.name, kept + skipped.total(), kept, skipped, catalogue.notes, sites)


class _Catalogue:
    def __init__(self) -> None:
        self.layouts = load_layouts()
        # By whose numbering the id belongs to, "" being the operator's, and what identifies it.
        self.entries: dict[tuple[str, Hashable], Entry] = {}
        self.skipped: Counter[str] = Counter()
        self.notes: Counter[str] = Counter()

    def read(self, path: Path) -> StationLayout:
        layout, listings = open_listings(path, self.layouts)
        seen: Counter[Hashable] = Counter()
        for listing, read in listings:
            try:
                self._add(listing, read(), seen)
                self.notes.update(listing.notes)
            except SkippedError as reason:
                self.skipped[str(reason)] += 1
                if str(reason) != "duplicate":
                    self.notes.update(each for each in listing.notes if each == IMPLAUSIBLE_PRICE)
        return layout

    def _add(self, listing: Listing, entry: Entry, seen: Counter[Hashable]) -> None:
        layout = listing.layout
        if isinstance(entry, ChargePoint) and not (layout.strict or chargers.fits_a_site(entry)):
            raise SkippedError("beyond the limits of a site")
        if not entry.id:
            listing.note("no id")
        elif layout.ids_repeat:
            seen[entry.id] += 1
            if seen[entry.id] > 1:
                listing.note("repeated id: taken as another charger")
                entry = replace(entry, id="")
        key: Hashable = entry.id or entry
        # Equal rows of one file are so many chargers, but a second copy of the file adds none.
        if not entry.id and isinstance(entry, ChargePoint):
            seen[entry] += 1
            key = entry, seen[entry]
            if seen[entry] > 1:
                listing.note("equal to an earlier row: taken as another charger")
        earlier = self.entries.setdefault((layout.name if layout.own_ids else "", key), entry)
        if earlier != entry:
            raise InputError(
                f"{entry.place}: id {quoted(entry.id)} is described differently at "
                f"{earlier.place}; remove one, or give each its own id"
            )
        if earlier is not entry:
            raise SkippedError("duplicate")

    def assemble(self) -> tuple[tuple[Site, ...], Points]:
        whose = {id(entry): owner for (owner, _), entry in self.entries.items()}
        entries = self.entries.values()
        built = [
            (site, [(whose[id(point)], point.id, bank) for point, bank in banks if point.id])
            for site, banks in chargers.gather(e for e in entries if isinstance(e, ChargePoint))
        ]
        wholes = (entry for entry in entries if isinstance(entry, WholeSite))
        for whole in sorted(wholes, key=_order):
            built.append((whole.site, [(whose[id(whole)], *point) for point in whole.points]))
        claims: defaultdict[str, dict[tuple[int, int], str]] = defaultdict(dict)
        for index, (_, points) in enumerate(built):
            for owner, point, bank in points:
                claims[point][index, bank] = owner
        return tuple(site for site, _ in built), self._settle(claims)

    def _settle(self, claims: Mapping[str, Mapping[tuple[int, int], str]]) -> Points:
        """An id that two sites use is the operator's own point, or else nobody's."""
        points = {}
        for point, owners in claims.items():
            places = [place for place, owner in owners.items() if not owner] or list(owners)
            if len(places) == 1:
                points[point] = places[0]
            else:
                self.notes["id used at two sites: matches no visit"] += 1
        return points


def _order(whole: WholeSite) -> tuple[str, str, str, float, float]:
    site = whole.site
    return site.kind, site.name, whole.id, site.latitude, site.longitude
