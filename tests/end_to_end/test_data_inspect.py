from tests.support.processes import cli, cli_json

LOG = (
    "Export of July",
    "Charger;Start;End;Energy\x1b (Wh)",
    "A1;01/07/2024 10:00;01/07/2024 11:00;7500",
    "A1;02/07/2024 10:00;02/07/2024 11:00;2500",
    "A2;02/07/2024 10:00;;",
)


def test_a_log_as_json(write):
    options = ("--date-order", "dmy", "--timezone", "Europe/London")
    found = cli_json("data", "inspect", write(*LOG), *options)
    assert found.items() >= {"kind": "visits", "rows": 3, "kept": 2, "energy_kwh": 10}.items()
    assert found["skipped"] == {"no end": 1}
    assert found["first"] == "2024-07-01T10:00:00+01:00"
    assert found["last"] == "2024-07-02T10:00:00+01:00"


def test_a_log_in_words_with_no_escape_code_from_the_file(write):
    words = cli("data", "inspect", write(*LOG), "--date-order", "mdy").stdout
    assert "energy: Energy (Wh), in Wh\n" in words
    assert "Skipped     1: no end\n" in words
    assert "3: no zone, so taken as UTC" in words
