"""Figures that the paper prints. They are only shown; nothing here is a result of ours."""

from typing import NamedTuple


class Row(NamedTuple):
    waiting_probability: float
    total_cost: float
    parking_cost: float
    time_utilisation: float
    hourly_revenue: float


# Its own algorithm stands under the name of ours.
TABLE_2 = {
    "rt": Row(0.122, 25.231, 3.579, 0.148, 7916),
    "eft": Row(0, 20.948, 1.754, 0.193, 9021),
    "cloudletchain": Row(0, 19.426, 0.126, 0.202, 9062),
}
CENTRAL_LATENCY_S = 9.0
# By the number of cloudlets.
LATENCY_S = {10: 3.0}
