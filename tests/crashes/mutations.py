"""Ways to break a victim, each of which the crash test has to notice."""

from sqlite_utils import Database

from agent.station.ended import EndedVisits
from common.storage import Storage
from tests.crashes.victim import makes_an_upload


def _leaving_out_of_the_uploads_commit(table):
    commit = Storage.commit

    def forgetful(self, writes):
        is_upload = makes_an_upload(writes)
        commit(self, [each for each in writes if not (is_upload and each.table == table)])

    Storage.commit = forgetful


def _sending_before_the_commit():
    """An upload is stored only with the next change, such as its acknowledgement."""
    commit, held = Storage.commit, []

    def late(self, writes):
        if makes_an_upload(writes):
            held[:] = writes
        elif writes:
            commit(self, [*{(w.table, w.key): w for w in (*held, *writes)}.values()])
            held.clear()

    Storage.commit = late


def _forgetting_ended_visits():
    """At a restart, the station no longer knows which visits it has had."""
    add = EndedVisits.add

    def unstored(self, visit):
        add(self, visit)
        self._stored.clear()

    EndedVisits.add = unstored


def _without_a_journal():
    Database.enable_wal = lambda self: self.execute("PRAGMA journal_mode = OFF").fetchall()


MUTATIONS = {
    "no-journal": _without_a_journal,
    "sent-before-commit": _sending_before_the_commit,
    "budget-not-stored": lambda: _leaving_out_of_the_uploads_commit("battery_windows"),
    "visits-not-marked": lambda: _leaving_out_of_the_uploads_commit("visits"),
    "station-forgets": _forgetting_ended_visits,
}
