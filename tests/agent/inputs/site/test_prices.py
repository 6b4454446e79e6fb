import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.inputs.site.prices import PriceWatch, prices_of
from common.errors import InputError
from common.files.prices import read_prices
from common.site import Bank, Product

USUAL = {"e10": 1.32, "b7": 1.41}
BANKS = (Bank(2, (Product("e10", 1.32), Product("b7", 1.41))), Bank(1, (Product("b7", 1.41),)))


@pytest.mark.parametrize(
    "text",
    [
        "fuel,price\ne10,1.359\nb7,1.429",
        "Prices today\r\n\r\nPRICE (£);Grade\r\n1,429;Diesel\r\n1,359;E10\r\n0,99;AdBlue\r\n",
        "Fuel type\tPence per litre\nE10\t135.9\nB7S\t142.9\n",
        "fuel,price\ne10,£1.359\nb7,£1.429\ne10,£1.359\n",
    ],
)
def test_a_price_file_is_read_as_people_save_it(tmp_path, text):
    (path := tmp_path / "prices.csv").write_text(text)
    assert read_prices(path, USUAL) == {"e10": 1.359, "b7": 1.429}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["e10,1.359", "b7,142.9"], "line 3.*'142.9' is in pence or cents, and line 2 is not"),
        (["e10,13.59", "b7,1.429"], "line 2.*too far from the config's 1.32"),
        (["e10,0", "b7,1.429"], "line 2.*too far"),
        (["e10,n/a", "b7,1.429"], "line 2.*no price for e10"),
        (["e10,1.359"], "no row for b7"),
        (["e10,1.359", "b7,1.429", "E10,1.4"], "line 4.*another price on line 2"),
    ],
)
def test_a_doubtful_price_is_refused_with_its_line(write, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_prices(write("fuel,price", *rows), USUAL)


@settings(max_examples=12)
@given(st.tuples(st.integers(900, 2500), st.integers(900, 2500)), st.sampled_from([3, 1]))
def test_a_file_cut_anywhere_is_refused_or_read_right(tmp_path_factory, mills, decimals):
    path = tmp_path_factory.getbasetemp() / "cut.csv"
    written = [f"{each / 10**decimals:.{decimals}f}" for each in mills]
    whole = "fuel,price\ne10,{}\nb7,{}\n".format(*written)
    read = []
    for length in range(len(whole) + 1):
        path.write_text(whole[:length])
        try:
            read.append(read_prices(path, USUAL))
        except InputError:
            continue
    assert read[-1] == {"e10": mills[0] / 1000, "b7": mills[1] / 1000}
    assert all(each == read[-1] for each in read)


def test_offers_follow_the_file_and_keep_the_last_good_prices(agent_for, tmp_path, caplog):
    agent, path = agent_for(banks=BANKS), tmp_path / "prices.csv"

    def after_looks(count):
        for _ in range(count):
            watch.look()
        return prices_of(agent.offer().site)

    watch = PriceWatch(path, agent.core, agent.shell)
    assert after_looks(1) == USUAL
    assert "no such file" in agent.status()["inputs"]["price_file"]["fault"]
    path.write_text("fuel,price\ne10,1.5\nb7,1.6\n")
    good = {"e10": 1.5, "b7": 1.6}
    assert (after_looks(1), after_looks(1)) == (USUAL, good)
    agent.now += 5
    assert agent.status()["inputs"] == {"price_file": {"state": "ok", "age_s": 5, "prices": good}}

    path.write_text("fuel,price\ne10,1.7\n")
    assert after_looks(5) == good
    assert caplog.text.count("no row for b7") == 1
    path.unlink()
    os.mkfifo(path)
    agent.restart()
    watch = PriceWatch(path, agent.core, agent.shell)
    assert after_looks(2) == good
    assert agent.status()["inputs"]["price_file"]["state"] == "failing"
