import json
from datetime import UTC, datetime

import pytest

from common.errors import InputError
from common.files.visits import LoggedVisit, read_visits

TEN = datetime(2024, 7, 1, 10, tzinfo=UTC).timestamp()
CDR = {
    "id": "a",
    "cdr_token": {"uid": "card-1"},
    "cdr_location": {"id": "L", "evse_uid": "E1"},
    "start_date_time": "2024-07-01T10:00:00Z",
    "end_date_time": "2024-07-01T11:00:00",
    "total_energy": 7.5,
}


@pytest.mark.parametrize("document", [CDR, [CDR], {"data": [CDR]}, {"data": CDR}])
def test_one_a_list_or_a_response_gives_visits_with_no_card(write, document):
    path = write("\ufeff" + json.dumps(document), name="cdrs.json")
    visit = LoggedVisit("E1", None, TEN, TEN + 3600, 7.5)
    assert read_visits(path, timezone="Asia/Tokyo").visits == (visit,)


def test_unusable_bills_are_counted(write):
    changes = [
        {},
        {"party_id": "OTH"},
        {"id": "A"},
        {"id": "b"},
        {"id": "b-c", "credit": True, "credit_reference_id": "B"},
        {"id": "c", "total_energy": -1},
        {"id": "d", "end_date_time": "2024-07-01T09:00:00Z"},
        {"id": "e", "start_date_time": "soon"},
    ]
    log = read_visits(write(json.dumps([CDR | change for change in changes])))
    assert (log.rows, len(log.visits)) == (8, 2)
    reasons = ("duplicate", "credit", "taken back by a credit", "negative energy")
    assert log.skipped == dict.fromkeys((*reasons, "end before start", "not a valid CDR"), 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(CDR).replace("total_energy", "kwh"), "missing total_energy"),
        (json.dumps(CDR | {"total_energy": "much"}), "record 1.*total_energy"),
        (json.dumps(CDR)[:-5], "truncated"),
        ('{"data": null}', "no OCPI 2.2 CDRs found"),
    ],
)
def test_a_file_with_no_bill_says_why(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_visits(write(text))


def test_the_specifications_example(published):
    log = read_visits(published("stations/ocpi_2.2.1_examples/cdr_example.json"))
    start = datetime(2015, 6, 29, 21, 39, 9, tzinfo=UTC).timestamp()
    assert log.visits == (LoggedVisit("3256", None, start, start + 7103, 15.342),)
