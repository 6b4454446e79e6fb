import numpy as np
import pytest

from common.files.parties import read_party
from firmware_sim.fit.run import fit
from tests.support.processes import cli, cli_json, refusal


def write_tables(folder, widths, records=120, extremes=False):
    """Each party lacks a different fifth of the ids, and lists the rest in an order of its own."""
    rng, arguments, joined = np.random.default_rng(7), [], {}
    shared = rng.uniform(-0.4, 0.4, (records, 1))
    for party, width in widths.items():
        values = rng.uniform(-0.6, 0.6, (records, width + (party != "vehicle"))) + shared
        values = np.sign(values) if extremes else values
        header = [
            "id",
            *(f"x{n}" for n in range(width)),
            *(["label"] if party != "vehicle" else []),
        ]
        kept = rng.permutation(records)[: records * 4 // 5]
        lines = [header, *([f"visit {n}", *values[n]] for n in kept)]
        (folder / f"{party}.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
        arguments += [f"--{party}", folder / f"{party}.csv"]
        joined[party] = values, set(kept)
    common = sorted(set.intersection(*(kept for _, kept in joined.values())))
    x = np.hstack([values[common, : widths[party]] for party, (values, _) in joined.items()])
    y = sum(values[common, -1] for party, (values, _) in joined.items() if party != "vehicle")
    return arguments, x, y


def ridge_regression(x, y, ridge):
    return np.linalg.solve(x.T @ x + ridge * np.eye(x.shape[1]), x.T @ y)


def flat(weights):
    return np.array([weight for party in weights.values() for weight in party.values()])


@pytest.mark.parametrize(
    ("widths", "ridge", "extremes"),
    [
        ({"vehicle": 5, "charger": 4, "fuel": 3}, 0.5, False),
        ({"vehicle": 3, "charger": 2}, 0.0, False),
        ({"vehicle": 1, "charger": 37, "fuel": 1}, 3.0, True),
    ],
    ids=["three parties", "two parties", "wide and at the limits"],
)
def test_fit_matches_ridge_regression_on_the_joined_tables(tmp_path, widths, ridge, extremes):
    arguments, x, y = write_tables(tmp_path, widths, extremes=extremes)
    result = cli_json(
        "fit", *arguments, "--ridge", ridge, "--noise-multiplier", 1e-6, "--key-bits", 2048
    )
    expected = ridge_regression(x, y, ridge)
    assert result["records"] == len(x) < 90
    assert {party: len(weights) for party, weights in result["weights"].items()} == widths
    assert np.linalg.norm(flat(result["weights"]) - expected) < 1e-3 * np.linalg.norm(expected)
    loss = (np.sum((x @ expected - y) ** 2) + ridge * expected @ expected) / 2
    assert sum(result["loss_terms"].values()) == pytest.approx(loss, rel=1e-3)


async def test_fit_runs_on_either_broker_with_more_records_than_fit_one_message(
    tmp_path, either_broker
):
    widths = {"vehicle": 2, "charger": 1, "fuel": 1}
    _, x, y = write_tables(tmp_path, widths, records=1400)
    tables = {
        party: read_party(tmp_path / f"{party}.csv", labelled=party != "vehicle")
        for party in widths
    }
    result = await fit(tables, either_broker, ridge=1.0, noise_multiplier=1e-6, key_bits=2048)
    assert result.records == len(x)
    assert flat(result.weights) == pytest.approx(ridge_regression(x, y, 1.0), rel=1e-3)


def test_by_default_it_is_noised_for_epsilon_4_under_a_3072_bit_key(tmp_path):
    arguments, x, y = write_tables(tmp_path, {"vehicle": 2, "charger": 2}, records=30)
    result = cli_json("fit", *arguments, "--ridge", 1)
    assert (result["epsilon"], result["key_bits"]) == (pytest.approx(4), 3072)
    assert flat(result["weights"]) != pytest.approx(ridge_regression(x, y, 1), rel=1e-2)


def test_column_names_are_printed_as_text(write):
    vehicle = write("id,[red]a[/red]", "1,0.5", name="v.csv")
    charger = write("id,b,label", "1,0.5,1", name="c.csv")
    result = cli(
        "fit", "--vehicle", vehicle, "--charger", charger, "--ridge", 1, "--key-bits", 2048
    )
    assert "[red]a[/red]" in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        ("1,1.5,0", [], "c.csv, line 2"),
        ("2,0.5,0", [], "no id is in every table"),
        ("1,0.5,0", ["--ridge", "nan"], "--ridge nan"),
        ("1,0.5,0", ["--noise-multiplier", 0], "--noise-multiplier 0"),
        ("1,0.5,0", ["--noise-multiplier", 1e11], "too little headroom"),
        ("1,0.5,0", ["--key-bits", 512], "--key-bits 512"),
        ("1,0.5,0", ["--fuel", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_gets_one_clear_message(write, row, options, cause):
    vehicle, charger = write("id,a", "1,0.5", name="v.csv"), write("id,b,label", row, name="c.csv")
    assert cause in refusal(
        "fit", "--vehicle", vehicle, "--charger", charger, "--ridge", 1, *options
    )
