"""Rights, groups, cards and PINs; an id for each person, in the log too; and a lockout's single strikes."""

import hashlib
import json
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("site", sa.Column("pin_key", sa.LargeBinary))
    op.add_column("people", sa.Column("id", sa.Text, nullable=False, server_default=""))
    op.add_column("people", sa.Column("suspended", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("people", sa.Column("listed", sa.Boolean, nullable=False, server_default=sa.true()))
    op.add_column("people", sa.Column("pin", sa.LargeBinary))
    op.add_column("people", sa.Column("pass_start", sa.Double))
    op.add_column("people", sa.Column("pass_until", sa.Double))
    op.add_column("people", sa.Column("pass_proof", sa.LargeBinary))
    op.execute("UPDATE people SET id = enrolment")
    op.create_index("people_by_id", "people", ["id"], unique=True)
    op.create_index("people_by_pin", "people", ["pin"], unique=True)
    op.create_table(
        "former_names",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("person", sa.Text, nullable=False),
    )
    op.create_table("grants", _person(primary_key=True), *_grant())
    op.create_table("group_grants", sa.Column("group", sa.Text, primary_key=True), *_grant())
    op.create_table(
        "memberships",
        _person(primary_key=True),
        sa.Column("group", sa.Text, primary_key=True),
        sa.Index("memberships_by_group", "group"),
    )
    op.create_table(
        "cards",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("number", sa.Text, nullable=False),
        _person(primary_key=False),
        sa.Index("cards_by_person", "person"),
    )
    op.add_column("audit", sa.Column("person", sa.Text))
    op.add_column("audit", sa.Column("card", sa.Text))
    _attribute_entries(op.get_bind())
    op.create_index("audit_by_person", "audit", ["person", "time"])
    op.create_index("audit_by_reason", "audit", ["reason", "time"])
    op.add_column("lockouts", sa.Column("strikes", sa.Text, nullable=False, server_default="[]"))
    _list_strikes(op.get_bind())
    op.add_column("leases", sa.Column("priority", sa.Boolean, nullable=False, server_default=sa.false()))


def _person(*, primary_key: bool) -> sa.Column[str]:
    return sa.Column(
        "person", sa.Text, sa.ForeignKey("people.id", ondelete="CASCADE"), primary_key=primary_key, nullable=False
    )


def _grant() -> list[sa.schema.SchemaItem]:
    return [
        sa.Column("door", sa.Text, primary_key=True),
        sa.Column("hours", sa.Text, nullable=False),
        sa.Column("start", sa.Double),
        sa.Column("until", sa.Double),
    ]


def _attribute_entries(connection: sa.Connection) -> None:
    """A name's entries up to each deletion are one person's, and those after the last are its present bearer's."""
    op.execute("UPDATE audit SET person = (SELECT id FROM people WHERE name = audit.speaker) WHERE speaker IS NOT NULL")
    first = connection.scalar(sa.text("SELECT coalesce(min(id), 0) FROM audit"))
    deleted = "event = 'delete' OR (event = 'restore' AND detail = 'removed')"
    previous: dict[str, int] = defaultdict(lambda: first - 1)
    bearers = {}
    for row, name, time in connection.execute(
        sa.text(f"SELECT id, speaker, time FROM audit WHERE {deleted} ORDER BY id")
    ).all():
        if name is not None:
            bearers[name] = hashlib.sha256(f"{name} {time!r}".encode()).hexdigest()[:16]  # the same in a backup
            theirs = "UPDATE audit SET person = :person WHERE speaker = :name AND id > :after AND id <= :last"
            connection.execute(
                sa.text(theirs), {"person": bearers[name], "name": name, "after": previous[name], "last": row}
            )
            previous[name] = row
    for name, person in bearers.items():
        former = {"digest": hashlib.sha256(name.encode()).digest(), "person": person}
        connection.execute(sa.text("INSERT INTO former_names (digest, person) VALUES (:digest, :person)"), former)


def _list_strikes(connection: sa.Connection) -> None:
    """Each failure becomes a strike that counts towards the backoff alone."""
    rows = connection.execute(sa.text("SELECT kind, name, failures, updated FROM lockouts")).all()
    for kind, name, failures, updated in rows:
        strike = [updated, name if kind == "door" else "", "", 1, True, False, False]
        values = {"kind": kind, "name": name, "strikes": json.dumps([strike] * min(int(failures), 1000))}
        connection.execute(
            sa.text("UPDATE lockouts SET strikes = :strikes WHERE kind = :kind AND name = :name"), values
        )
