import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from agent.battery.child import can_train
from tests.support.processes import eventually
from tests.support.same_process import json_here

CAN_TRAIN = can_train()
# The default demo, on a loaded machine.
PATIENCE_S = 900


def check_result(result, rounds, cohort, cloudlets=4, trains=CAN_TRAIN):
    costs = [entry["total_cost"] for entry in result["ranked"]]
    assert costs == sorted(costs)
    assert {entry["kind"] for entry in result["ranked"]} == {"charger", "fuel"}
    assert {entry["model_round"] for entry in result["ranked_before"]} == {-1}
    assert {entry["model_round"] for entry in result["ranked"]} == {rounds - 1}
    assert (result["rounds"], result["dropped_messages"], len(result["ledgers"])) == (
        rounds,
        0,
        cloudlets,
    )
    assert [each["cohort_size"] for each in result["round_summaries"]] == [cohort] * rounds
    verdicts = [each["battery_verdict"] for each in result["round_summaries"]]
    assert set(verdicts) <= ({"accepted", "worse"} if trains else {None})
    assert len(result["batteries"]) == 6
    for each in result["batteries"]:
        assert each["report"]["soh"] == pytest.approx(each["true_soh"], abs=0.08)
        assert each["report"]["training"]["updates_sent"] == rounds * trains
    for ledger in result["ledgers"]:
        verdict = json_here("ledger", "verify", ledger)
        assert (verdict["valid"], verdict["height"], verdict["head"]) == (
            True,
            4 * rounds + 1 if trains else 3 * rounds,
            result["head"],
        )
    assert "After learning" in Path(result["report"]).read_text()


def fetch(url, posted=None):
    body = None if posted is None else json.dumps(posted).encode()
    request = Request(url, body, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=90) as answer:
        return answer.read()


def _written(file):
    return os.pread(file.fileno(), 2**24, 0).decode()


class Served(NamedTuple):
    process: subprocess.Popen
    output: str
    errors: object

    def stop(self, number):
        """As a terminal does, to its whole group. Returns the exit status."""
        os.killpg(self.process.pid, number)
        status = self.process.wait(90)
        said = _written(self.errors)
        assert not any(word in said for word in ("Traceback", "ERROR", "Warning")), said
        return status


@contextmanager
def serving(command, last_words, **options):
    """Yields once the command's output has its `last_words`, and it is still running."""
    with TemporaryFile() as output, TemporaryFile() as errors:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=errors,
            start_new_session=True,
            **options,
        )
        try:
            eventually(
                lambda: last_words in _written(output) or process.poll() is not None, PATIENCE_S
            )
            assert process.poll() is None, _written(errors)
            yield Served(process, _written(output), errors)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
