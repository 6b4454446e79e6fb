"""What keeps a daemon from doing its job, in words, from its status."""

from collections.abc import Mapping
from typing import Any


def problems_in(status: Mapping[str, Any]) -> list[str]:
    problems = [] if status["online"] else ["no broker can be reached"]
    if status.get("certificate_days", 1) <= 0:
        problems.append("its certificate has expired")
    if failure := status.get("audit", {}).get("failure"):
        problems.append(f"an audit failed, so uploads are blocked: {failure}")
    if status.get("has_quorum") is False:
        problems.append("too few cloudlets are heard to make a block")
    for name, each in status.get("inputs", {}).items():
        if isinstance(each, dict) and each.get("fault"):
            problems.append(f"{name}: {each['fault']}")
    return problems
