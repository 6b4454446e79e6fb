import pytest

from agent.clock import ROLLOVER_S, Clock
from common.context import Context
from common.state import State

DAY_S = 86_400


class Board:
    def __init__(self, founding):
        self._founding, self._stored = founding, []
        self.true_time = founding.federation.schedule.starts_at + 30 * DAY_S
        self.boot(error_s=0)

    def boot(self, error_s):
        self.uptime, self.error_s = 5.0, error_s
        identity = next(iter(self._founding.identities.values()))
        self.context = Context(self._founding.genesis, identity, State(self._stored), 0.0)
        self.clock = Clock(self.context, lambda: self.true_time + self.error_s, lambda: self.uptime)

    def run(self, seconds, gps_error_s=None):
        for _ in range(seconds):
            self.true_time, self.uptime = self.true_time + 1, self.uptime + 1
            if gps_error_s is not None:
                self.clock.hear_gps(self.true_time + gps_error_s, self.uptime)
            self.context.now = self.clock.now()
            self.clock.tick()
        self._stored += self.context.state.take_writes()
        return self.clock.now() - self.true_time, self.clock.status()["clock"]["source"]


@pytest.fixture
def board(founding):
    return Board(founding)


@pytest.mark.parametrize("behind_s", [7 * DAY_S, 1.7e9])
def test_a_board_that_boots_in_the_past_goes_on_from_its_last_known_time(board, behind_s):
    board.run(601)
    for boots in (1, 2):
        board.true_time += 1000
        board.boot(-behind_s)
        assert board.run(600) == (-1000 * boots, "last known")
    board.error_s = 0
    assert board.run(1) == (0, "system")


def test_a_jump_to_1970_is_not_followed(board):
    board.run(1)
    board.error_s = -board.true_time
    assert board.run(10) == (0, "last known")


@pytest.mark.parametrize("error_s", [-DAY_S, 45, 400 * DAY_S])
def test_the_gps_overrules_a_wrong_clock_and_its_time_outlasts_the_fix(board, error_s):
    board.run(1)
    board.error_s = error_s
    assert board.run(5, gps_error_s=0) == board.run(100) == (0, "gps")


@pytest.mark.parametrize("gps_error_s", [-ROLLOVER_S, 18, ROLLOVER_S])
def test_a_receivers_usual_errors_are_not_followed(board, gps_error_s):
    assert board.run(5, gps_error_s) == (0, "system")


@pytest.mark.parametrize("gps_error_s", [3 * 365 * DAY_S, -90 * DAY_S, -11 * 365 * DAY_S])
def test_a_gps_time_that_no_stopped_clock_explains_is_not_followed(board, gps_error_s):
    assert board.run(5, gps_error_s) == (0, "system")


@pytest.mark.parametrize("gps_error_s", [-ROLLOVER_S, 0, ROLLOVER_S])
def test_a_receiver_that_has_rolled_over_still_sets_a_board_that_was_long_off(board, gps_error_s):
    board.run(1)
    board.true_time += 800 * DAY_S
    board.boot(-board.true_time)
    assert board.run(5, gps_error_s) == (pytest.approx(0, abs=1e-3), "gps")


def test_a_gps_time_that_was_far_behind_is_no_trap(board):
    board.true_time += 800 * DAY_S
    assert board.run(5, -700 * DAY_S)[1] == "gps"
    assert board.run(5, 0) == (0, "system")


def test_a_backlog_of_sentences_does_not_set_the_time_back(board):
    for late_s in range(300, 0, -1):
        board.clock.hear_gps(board.true_time - late_s, board.uptime)
        assert board.clock.now() == board.true_time


@pytest.mark.parametrize("way_out", ["network", "gps"])
def test_a_time_that_was_wrongly_ahead_is_no_trap(board, way_out):
    board.error_s = 400 * DAY_S
    board.run(1)
    board.boot(error_s=0)
    assert board.run(1)[1] == "last known"
    if way_out == "network":
        board.clock.on_connection()
    assert board.run(5, 0 if way_out == "gps" else None) == (0, "system")
