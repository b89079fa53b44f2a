"""A store that has seen a later time than the daemon's clock shows, or that a later release has migrated."""

import time

from vfstream.access.lockout import HOUR
from vfstream.people.admin import Admin
from vfstream.store.clock import SeenTime

DOOR = {"claims": ["card"], "unlock": {"topic": "lock/front", "payload": "open"}}


def give_pass(site):
    access = Admin(site.store)
    access.add_card("alice", "A1"), access.give_pass("alice", "1d")


def test_a_clock_that_is_behind_shows_in_the_status_and_opens_nothing_on_an_ended_pass(site, controller, cli):
    give_pass(site)
    site.store.clock.merge(SeenTime(time.time() + 60 * HOUR))
    site.start(DOOR)
    controller.problem("the clock is behind")
    prompt = controller.prompted(None, card="A1")
    controller.speak("alice")
    assert controller.decision(prompt["id"])["reason"] == "match"
    assert cli("trust-clock", "--store", site.location).returncode == 2
    assert cli("trust-clock", "--yes", "--store", site.location).returncode == 0
    assert controller.refused(None, card="A1") == "card_only"


def test_a_running_daemon_accepts_nobody_once_the_store_has_a_later_format(site, controller):
    give_pass(site)
    site.start(DOOR)
    with site.store.database.write() as connection:
        connection.exec_driver_sql("UPDATE vfstream_version SET version_num = '9999'")
    assert controller.refused(None, card="A1") == "error"
    controller.problem("upgrade and restart")
    assert controller.all("lock/front") == []
