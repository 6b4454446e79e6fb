"""Valid inputs that more than one target starts from."""

import io
import json
from unittest.mock import patch

import openpyxl

from common.site import Bank, Product, Site
from tests.common.ocpi.documents import connector, evse, location, stamp
from tests.support.federation import TOWN

# A Tuesday night, in the first week of every federation here.
AT = TOWN.starts_at + 46 * 3600
SITE = Site("Yard", 56.46, -2.97, (Bank(2, (Product("ccs2", 0.4, 50),)),))

_HOURS = {
    "twentyfourseven": False,
    "regular_hours": [
        {"weekday": 2, "period_begin": "08:00", "period_end": "24:00"},
        {"weekday": 6, "period_begin": "22:00", "period_end": "02:00"},
    ],
    "exceptional_openings": [{"period_begin": stamp(AT - 9000), "period_end": stamp(AT - 60)}],
    "exceptional_closings": [{"period_begin": stamp(AT + 60), "period_end": stamp(AT + 9000)}],
}
_THREE_PHASE = {"power_type": "AC_3_PHASE", "max_voltage": 400, "max_amperage": 32}
LOCATION = location(
    SITE,
    evse("E1", evse_id="GB*YRD*E1", last_updated=stamp(AT - 60)),
    evse("E2", connector("IEC_62196_T2", 0, **_THREE_PHASE), connector(), status="CHARGING"),
    evse("E3", parking_restrictions=["CUSTOMERS"]),
    opening_times=_HOURS,
    country_code="GB",
    party_id="YRD",
)
PERIODS = [
    {"start_date_time": stamp(AT - 3600), "dimensions": [{"type": "ENERGY", "volume": 20}]},
    {"start_date_time": stamp(AT - 900), "dimensions": [{"type": "PARKING_TIME", "volume": 0.2}]},
]
CDR = {
    "id": "C1",
    "session_id": "S1",
    "country_code": "GB",
    "party_id": "YRD",
    "cdr_location": {"id": "Yard/1", "evse_uid": "E1", "connector_id": "1"},
    "cdr_token": {"uid": "04A1"},
    "start_date_time": stamp(AT - 3600),
    "end_date_time": stamp(AT - 60),
    "total_energy": 20.5,
    "charging_periods": PERIODS,
}


def lines(*texts):
    return "".join(f"{text}\n" for text in texts).encode()


def documents(*values):
    return [json.dumps(value).encode() for value in values]


def workbook(*rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


def short_sheets():
    """Counting up to Excel's own limit on rows takes ten seconds under instrumentation."""
    return patch("common.files.sheets.MAX_SHEET_ROWS", 1000)
