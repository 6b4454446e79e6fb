import pytest

from common.errors import InputError
from common.files.inspection import inspect_file

STAY = "2024-07-01 10:00,2024-07-01 11:00"


@pytest.mark.parametrize(
    ("lines", "kind", "skipped"),
    [
        (("point,start,end,kwh", f"p,{STAY},5", f"p,{STAY},-5"), "visits", {"negative energy": 1}),
        (("id,latitude,longitude,power_kw", "a,51,0,22", "b,52,0,22"), "stations", {}),
        (("time_s,current_a,voltage_v", "0,1,3.6", "1,1,"), "battery_log", {"no voltage": 1}),
        (("id,x,label", "a,0.5,1", "b,-0.5,0"), "fit_table", {}),
        (("id,power,time", "a,0.5,1", "b,-0.5,0"), "fit_table", {}),
        (("id,model,seats", "van-1,Leaf,5", "van-2,Zoe,5"), "fleet", {}),
        (("Fleet number", "7", "8"), "fleet", {}),
    ],
)
def test_each_kind_is_told_from_the_others(write, lines, kind, skipped):
    found = inspect_file(write(*lines))
    assert (found.kind, found.rows, found.skipped) == (kind, 2, skipped)
    assert found.kept == 2 - sum(skipped.values())


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (("id,point,start,end", f"1,p,{STAY}"), "missing column energy_kwh"),
        (("id,latitude,power_kw", "a,51,22"), "missing column longitude"),
        (("time_s,current_a", "0,1"), "missing column voltage_v"),
        (("id,x,y", "a,0.5,0", "b,5,0"), r"line 3.*outside \[-1, 1\]"),
        (("colour,taste", "red,sweet"), "missing columns point, start, end, energy_kwh"),
        (('{"colour": "red"}',), "missing"),
        ((), "empty"),
    ],
)
def test_a_file_that_is_nearly_of_a_kind_gets_that_kinds_message(write, lines, cause):
    with pytest.raises(InputError, match=cause):
        inspect_file(write(*lines))
