"""The store's clock, similar voices, invitations, the fallback, and cards that match without their leading zeros."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _stop_earlier_releases()
    op.execute("DELETE FROM lockouts WHERE kind = 'anyone'")  # the door's own row holds the same strikes
    op.create_table(
        "clock",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("latest", sa.Double, nullable=False),
        sa.Column("jump", sa.Double, nullable=False),
        sa.Column("jumped_to", sa.Double, nullable=False),
    )
    last_entry = "coalesce((SELECT time FROM audit ORDER BY id DESC LIMIT 1), 0)"
    op.execute(f"INSERT INTO clock (id, latest, jump, jumped_to) VALUES (1, {last_entry}, 0, 0)")
    _move_bypass_cards()
    op.create_table(
        "similar_voices",
        sa.Column("person", sa.Text, sa.ForeignKey("people.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("other", sa.Text, sa.ForeignKey("people.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("similarity", sa.Double, nullable=False),
    )
    op.create_index("similar_voices_by_other", "similar_voices", ["other"])
    _add_invitations()
    _add_fallback()
    _keep_cards_apart()


def _keep_cards_apart() -> None:
    op.add_column("cards", sa.Column("exact", sa.Boolean, nullable=False, server_default=sa.false()))
    shared = "SELECT ltrim(key, '0') FROM cards GROUP BY 1 HAVING count(DISTINCT person) > 1"
    op.execute(f"UPDATE cards SET exact = true WHERE ltrim(key, '0') IN ({shared})")


def _add_fallback() -> None:
    op.add_column("takes", sa.Column("confirmed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "rejected_visits",
        sa.Column("door", sa.Text, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )


def _add_invitations() -> None:
    op.create_table(
        "invitations",
        sa.Column("person", sa.Text, sa.ForeignKey("people.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("enrolment", sa.Text, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
    )
    op.create_index("invitations_by_digest", "invitations", ["digest"], unique=True)


def _move_bypass_cards() -> None:
    """From the detail to their own column, where an erasure finds them."""
    detail = "the reader opened the door by itself"
    before = f"{detail} for the card "
    op.execute(
        f"UPDATE audit SET card = substr(detail, {len(before) + 1}), detail = '{detail}' "
        f"WHERE event = 'bypass' AND detail LIKE '{before}%'"
    )


def _stop_earlier_releases() -> None:
    """They check the format only when they start. Each of their accepts takes a lease, and each match of a voice
    reads `site.revision`. Later formats need no new names, since `Roster` now checks the format at each use.
    """
    op.alter_column("site", "revision", new_column_name="changes")
    op.rename_table("leases", "door_leases")
