import logging

from common.outbox import Outbox
from common.state import State

THIRD = bytes(2**20 // 3)


def test_it_keeps_one_message_a_topic_within_its_limit_and_across_a_restart(caplog):
    outbox = Outbox(state := State(), 1, log := logging.getLogger())
    for at, topic in enumerate(("a/1", "a/10", "b", "a/1")):
        outbox.put(topic, THIRD, at)
    assert (outbox.status(4)["shed"], caplog.text) == (0, "")
    outbox = Outbox(State(state.take_writes()), 1, log)
    outbox.put("c", THIRD, 5)
    assert outbox.status(9) == {"messages": 3, "bytes": 3 * len(THIRD), "oldest_s": 7, "shed": 1}
    assert "outbox is full" in caplog.text


def test_a_prefix_is_whole_levels():
    outbox = Outbox(State(), 1, logging.getLogger())
    for topic in ("a/1", "a/1/0", "a/10"):
        outbox.put(topic, b"x", 0)
    outbox.discard("a/1")
    assert (list(outbox), outbox.status(0)["bytes"]) == ([("a/10", b"x")], 1)
