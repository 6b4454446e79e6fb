import math

import msgspec
import pytest

from common.model.schema import Feature


@pytest.mark.parametrize(
    "fields",
    [
        {"reference": {"log_pace": 1e308}},
        {"prior": {"log_pace": math.nan}},
        {"high": math.inf},
        {"weight": 5e-324},
        {"low": 1.0},
        {"low": 0.0, "log": True},
        {"low": 1e-20, "high": 1e-10, "log": True},
    ],
)
def test_a_feature_that_would_make_scores_infinite_is_refused(fields):
    assert msgspec.convert({"name": "price"}, Feature).scaled(0.5) == 0.5
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({"name": "price", **fields}, Feature)
