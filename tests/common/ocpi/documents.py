"""Small OCPI objects, as an operator would send them."""

from datetime import UTC, datetime

CARD = "04A1B2C3D4E5F6"


def stamp(at):
    return f"{datetime.fromtimestamp(at, UTC):%FT%TZ}"


def connector(standard="IEC_62196_T2_COMBO", kw=50, tariffs=("rapid",), **more):
    power = {"power_type": "DC", "max_electric_power": kw * 1000}
    return {"id": "1", "standard": standard, **power, "tariff_ids": list(tariffs)} | more


def evse(uid, *connectors, status="AVAILABLE", **more):
    return {"uid": uid, "status": status, "connectors": list(connectors) or [connector()]} | more


def location(site, *evses, **more):
    coordinates = {"latitude": f"{site.latitude:.6f}", "longitude": f"{site.longitude:.6f}"}
    place = {"coordinates": coordinates, "time_zone": "Europe/London"}
    return {"id": "Yard/1", "publish": True, "name": "Yard", **place, "evses": list(evses)} | more


def element(vat=None, **given):
    """Capitals name a price, and the rest restrictions."""
    prices = [{"type": k, "price": v, "vat": vat} for k, v in given.items() if k.isupper()]
    restrictions = {key: value for key, value in given.items() if key.islower()}
    return {"price_components": prices, "restrictions": restrictions or None}


def tariff(name, *elements, updated=0, **more):
    kept = {"elements": list(elements), "last_updated": stamp(updated)}
    return {"id": name, "currency": "GBP", **kept} | more


def session(name, evse_uid, started_at, ended_at=None, kwh=20.0, **more):
    return {
        "id": name,
        "status": "ACTIVE" if ended_at is None else "COMPLETED",
        "location_id": "YARD/1",
        "evse_uid": evse_uid,
        "connector_id": "1",
        "cdr_token": {"uid": CARD, "type": "RFID", "contract_id": f"GB-{CARD}"},
        "start_date_time": stamp(started_at),
        "end_date_time": ended_at and stamp(ended_at),
        "last_updated": stamp(ended_at or started_at),
        "kwh": kwh,
    } | more
