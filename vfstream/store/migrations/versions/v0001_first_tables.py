"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    identifier = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    site = op.create_table(
        "site",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("key_check", sa.LargeBinary),
        sa.Column("revision", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(site, [{"id": 1, "revision": 0}])
    op.create_table(
        "people",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("enrolment", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("has_digits", sa.Boolean, nullable=False),
        sa.Column("enrolled_at", sa.Double, nullable=False),
        sa.Column("consent", sa.Text, nullable=False),
        sa.Index("people_by_age", "enrolled_at", "name"),
    )
    op.create_table(
        "takes",
        sa.Column("id", identifier, primary_key=True),
        sa.Column("person", sa.Text, sa.ForeignKey("people.name", ondelete="CASCADE"), nullable=False),
        sa.Column("adaptation", sa.Boolean, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("digits", sa.Text, nullable=False),
        sa.Column("audio", sa.LargeBinary, nullable=False),
        sa.Index("takes_by_person", "person", "adaptation", "time"),
    )
    op.create_table(
        "voiceprints",
        sa.Column("person", sa.Text, sa.ForeignKey("people.name", ondelete="CASCADE"), primary_key=True),
        sa.Column("fingerprint", sa.Text, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("id", identifier, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("speaker", sa.Text),
        sa.Column("door", sa.Text),
        sa.Column("claim", sa.Text),
        sa.Column("reason", sa.Text),
        sa.Column("score", sa.Double),
        sa.Column("speech_seconds", sa.Double),
        sa.Column("actor", sa.Text),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Index("audit_by_time", "time"),
        sa.Index("audit_by_event", "event", "time"),
        sa.Index("audit_by_speaker", "speaker", "time"),
        sa.Index("audit_by_door", "door", "time"),
    )
    op.create_table(
        "lockouts",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("failures", sa.Double, nullable=False),
        sa.Column("updated", sa.Double, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
    )
    op.create_table(
        "claims",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("node", sa.Text),
        sa.Column("pending", sa.Text),
        sa.Index("claims_by_time", "time"),
    )
    op.create_table(
        "leases",
        sa.Column("door", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("expires", sa.Double, nullable=False),
    )
