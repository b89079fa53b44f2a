"""Times the store's part of a visit among few and many people, and the log's queries over a million entries.

It fills a new SQLite store, or the empty PostgreSQL database at --store.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from vfstream.access.rules import Claim, Grant, Rules
from vfstream.access.visit import Admit
from vfstream.door import strikes
from vfstream.engine.outcome import Reason, Verdict
from vfstream.people.history import History
from vfstream.store import LogFilter, Store, schema

RULES = Rules("d1", frozenset(), frozenset({"name", "card", "pin"}), from_store=True)
YEAR = 365 * 86400
_IDS = count()

# 200 people at 5 doors, and a tenth refused. One entry in 100,000 is a deletion.
_FILL = """
INSERT INTO audit (time, event, speaker, person, door, reason, detail)
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :rows)
SELECT :since + n * :step,
    CASE WHEN n % 100000 = 0 THEN 'delete' WHEN n % 11 = 0 THEN 'reject' ELSE 'accept' END,
    'p' || (n % 199), 'id' || (n % 199), 'd' || (n % 5),
    CASE WHEN n % 11 = 0 THEN 'no_match' ELSE 'match' END, ''
FROM numbers
"""


def add_people(store: Store, numbers: range, fingerprint: str = "") -> None:
    """Each with three doors of their own, a group, a card, a PIN, and an empty voiceprint for that engine."""
    blank = {"enrolment": "1", "version": "", "key": b"", "has_digits": True, "enrolled_at": 0, "consent": ""}
    empty = {"fingerprint": fingerprint, "time": 0, "data": b""}
    hours = "mon-sun 00:00-24:00"
    tables = {
        schema.people: [blank | {"name": f"p{n}", "id": f"id{n}", "pin": b"%d" % n} for n in numbers],
        schema.voiceprints: [empty | {"person": f"p{n}"} for n in numbers],
        schema.grants: [{"person": f"id{n}", "door": f"d{d}", "hours": hours} for n in numbers for d in range(3)],
        schema.memberships: [{"person": f"id{n}", "group": f"g{n % 50}"} for n in numbers],
        schema.cards: [{"key": f"c{n}", "number": f"c{n}", "person": f"id{n}"} for n in numbers],
    }
    with store.database.write() as connection:
        for table, rows in tables.items():
            connection.execute(table.insert(), rows)


def add_entries(store: Store, rows: int, since: float = 0.0) -> None:
    """Spread over a year."""
    for start in range(0, rows, 100_000):  # PostgreSQL gives each statement a deadline
        with store.database.write() as connection:
            fill = _FILL.replace("SELECT 1 ", f"SELECT {start + 1} ")
            values = {"rows": min(rows, start + 100_000), "since": since, "step": YEAR / rows}
            connection.execute(sa.text(fill), values)


def visit(store: Store, **fields: str) -> None:
    """The look-ups and strikes of an accepted visit, and its entry in the log."""
    claim = Claim(str(next(_IDS)), **fields)  # type: ignore[arg-type]
    claim, member = strikes.try_pin(store, RULES, claim) if claim.pin else store.rights.claimant(RULES, claim)
    assert RULES.refusal(claim, member, time.time()) is None
    strikes.wait(store, RULES, claim)
    with store.transaction():
        strikes.give(store, RULES, Admit(claim, "52860", 1, backoff=True))
    with store.transaction():
        store.roster.hold()
        store.rights.claimant(RULES, claim)
        strikes.accepted(store, RULES, claim)
        store.audit.record_decision(Verdict(Reason.MATCH), speaker=claim.person, actor=None, door=RULES.door)


def report(label: str, job: Callable[[], object], rounds: int = 3) -> None:
    times = []
    for _ in range(rounds):
        wall, cpu = time.perf_counter(), time.process_time()
        job()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = (1000 * statistics.median(column) for column in zip(*times, strict=True))
    print(f"{label}: {wall:.1f} ms, {cpu:.1f} ms of this process's CPU", flush=True)


def measure(store: Store, rows: int) -> None:
    for numbers in (range(10), range(10, 10_000)):
        add_people(store, numbers)
        store.rights.grant(None, Grant("d1", group="g7"), actor=None)
        store.rights.set_pin("p7", "482913", actor=None)
        for fields in ({"speaker": "p7"}, {"card": "c7"}, {"pin": "482913"}):
            report(f"a visit by {next(iter(fields))} among {numbers.stop}", partial(visit, store, **fields), 50)
    report("everyone's right to a door", partial(store.rights.admitted, RULES, time.time()))
    add_entries(store, rows)
    history = History(store)
    for wanted in [
        LogFilter(),
        LogFilter(events=["accept", "reject"]),
        LogFilter(doors=["d1"], events=["accept", "reject"], until=YEAR / 2),
        LogFilter(speakers=["p7"], doors=["d1"], events=["reject"]),
        LogFilter(doors=["d0"], events=["delete"]),
        LogFilter(reasons=["locked_out"]),
        LogFilter(person="id7"),
        LogFilter(events=["accept"], reasons=["no_match"]),
    ]:
        label = {field: value for field, value in wanted._asdict().items() if value}
        report(f"a page of {label}", partial(history.page, wanted))
    report("a report of 30 days", partial(history.report, YEAR * 11 / 12, YEAR))
    report("a report of the whole log", history.report, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Store(options.store or folder, key_file=Path(folder, "key")) as store:
        measure(store, options.rows)


if __name__ == "__main__":
    main()
