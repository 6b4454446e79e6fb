"""A listing's ports as banks: which plugs, how many and how fast. Prices come later."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from common.files.catalogues.layouts import Outlet
from common.files.catalogues.listings import Listing, SkippedError, folded, lone_number
from common.ocpi.locations import POWER_RANGE_KW
from common.site import PLUGS, RAPID_KW, Plug

DIRECT_CURRENT = frozenset({"ccs1", "ccs2", "chademo"})
_OTHER_PLUG = "ports with other plugs left out"


class Ports(NamedTuple):
    """Identical ports, each of which serves one car through any of its plugs."""

    number: int
    power_kw: dict[Plug, float]


def _words(text: str) -> str:
    return " ".join(re.findall(r"\d+|[^\W\d_]+", text.lower()))


@lru_cache(maxsize=4096)
def _find_plugs(text: str, known: tuple[tuple[str, tuple[str, ...]], ...]) -> tuple[set[str], bool]:
    meanings = {_words(plug): str(plug) for plug in PLUGS}
    meanings |= {_words(name): plug for plug, names in known for name in names}
    # The longest first, so that `J1772COMBO` is not `J1772`.
    names = re.compile(rf"\b(?:{'|'.join(sorted(filter(None, meanings), key=len)[::-1])})\b")
    words = _words(text)
    return {meanings[name] for name in names.findall(words)}, bool(names.sub("", words).strip())


def plugs_in(listing: Listing, text: str, role: str = "plugs") -> list[Plug]:
    found, has_more = _find_plugs(text, tuple(listing.layout.plugs.items()))
    if has_more and listing.layout.strict:
        raise listing.fault(role, f"is not a list of {', '.join(PLUGS)}")
    return [plug for plug in PLUGS if plug in found]


def credible_kw(listing: Listing, plug: Plug, stated: float | None, usual: float | None) -> float:
    if stated is not None and POWER_RANGE_KW[0] <= stated <= POWER_RANGE_KW[1]:
        return stated
    listing.note("implausible power replaced" if stated else "power assumed")
    assumed = listing.layout.assumed
    return usual or (assumed.rapid_kw if plug in DIRECT_CURRENT else assumed.slow_kw)


def assumed_plugs(listing: Listing, power_kw: float | None) -> tuple[Plug, ...]:
    listing.note("plugs assumed")
    assumed = listing.layout.assumed
    return assumed.rapid_plugs if (power_kw or 0) >= RAPID_KW else assumed.slow_plugs


def share_cabinets(listing: Listing, sockets: Iterable[Ports | None]) -> list[Ports]:
    """Ports from counts of single sockets, with None for one that no car of ours can use.

    CHAdeMO beside CCS is nearly always a second cable of one cabinet.
    """
    listed = list(sockets)
    if None in listed:
        listing.note(_OTHER_PLUG)
    ports = [each for each in listed if each]
    spare = [each for each in ports if "chademo" in each.power_kw]
    shared = []
    for each in (each for each in ports if "chademo" not in each.power_kw):
        left = each.number
        while left and spare and each.power_kw.keys() & DIRECT_CURRENT:
            second = spare.pop()
            both = min(left, second.number)
            shared.append(Ports(both, each.power_kw | second.power_kw))
            spare += [Ports(second.number - both, second.power_kw)] * (second.number > both)
            left -= both
            listing.note("CCS and CHAdeMO assumed to share a port")
        shared += [Ports(left, each.power_kw)] * (left > 0)
    if not ports:
        raise SkippedError("no known plug")
    return shared + spare


def table_ports(listing: Listing) -> list[Ports]:
    outlets = listing.layout.outlets
    stated = [each for each in outlets if len(outlets) == 1 or _is_stated(listing, each)]
    if not stated:
        raise SkippedError("no ports")
    ports = [_outlet_ports(listing, each) for each in stated]
    if not (usable := [each for each in ports if each.power_kw]):
        raise SkippedError("no known plug")
    if len(usable) < len(ports):
        listing.note(_OTHER_PLUG)
    return usable


def _is_stated(listing: Listing, outlet: Outlet) -> bool:
    if outlet.ports:
        return bool(listing.number(outlet.ports))
    return bool(listing.text(outlet.plugs) or listing.text(outlet.power))


def _outlet_ports(listing: Listing, outlet: Outlet) -> Ports:
    number = listing.number(outlet.ports)
    if number is None and outlet.ports:
        listing.note("one port assumed")
    elif number is not None and (number < 1 or not number.is_integer()):
        raise listing.fault(outlet.ports, "is not a whole number of 1 or more")
    stated = _own_columns(listing, outlet) if outlet.sockets else _shared_columns(listing, outlet)
    power_kw = {
        plug: credible_kw(listing, plug, stated[plug], outlet.assumed_kw)
        for plug in PLUGS
        if plug in stated
    }
    # One figure for a port with both kinds of plug is that of its direct current.
    if not listing.layout.strict and power_kw.keys() & DIRECT_CURRENT and "type2" in power_kw:
        power_kw["type2"] = min(power_kw["type2"], RAPID_KW)
    return Ports(int(number or 1), power_kw)


def _own_columns(listing: Listing, outlet: Outlet) -> dict[Plug, float | None]:
    present = (each for each in outlet.sockets.items() if listing.number(each[1].count))
    return {plug: _powers_kw(listing, socket.power)[0] for plug, socket in present}


def _shared_columns(listing: Listing, outlet: Outlet) -> dict[Plug, float | None]:
    text, powers = listing.text(outlet.plugs), _powers_kw(listing, outlet.power)
    if not _words(text):
        plugs = assumed_plugs(listing, powers[0] or outlet.assumed_kw)
        return dict.fromkeys(plugs, powers[0])
    parts = text.split(";")
    if len(parts) != len(powers):
        parts, powers = [text], [min(filter(None, powers), default=None)]
    stated: dict[Plug, float | None] = {}
    for part, power in zip(parts, powers, strict=True):
        for plug in plugs_in(listing, part, outlet.plugs):
            if plug in (outlet.only or PLUGS):
                stated[plug] = max(filter(None, (power, stated.get(plug))), default=None)
    return stated


def _powers_kw(listing: Listing, role: str) -> list[float | None]:
    """One value, or one for each plug where the cell lists them as `50; 43`."""
    text, layout = folded(listing.text(role)), listing.layout
    if words := [kw for word, kw in layout.power_words.items() if folded(word) == text]:
        listing.note("power assumed")
        return [words[0]]
    is_list = ";" in text and not layout.strict
    values = list(map(lone_number, text.split(";"))) if is_list else [listing.number(role)]
    per_kw = 1000 if layout.units.power == "W" else 1
    powers = [value and value / per_kw for value in values]
    low, high = POWER_RANGE_KW
    if layout.strict and powers[0] is None:
        raise listing.fault(role, "has no value; every charge point needs one")
    if layout.strict and not low <= (powers[0] or 0) <= high:
        cause = f"is out of range ({low} to {high:,} kW); a layout's `units` can state watts"
        raise listing.fault(role, cause)
    return powers
