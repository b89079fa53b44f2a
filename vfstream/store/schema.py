"""The tables as they are now. Each change needs a migration in migrations/versions, and a new REVISION.

Times are seconds since 1970 in UTC.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    true,
)

REVISION = "0003"
VERSION_TABLE = "vfstream_version"

_ID = BigInteger().with_variant(Integer(), "sqlite")

metadata = MetaData()

site = Table(
    "site",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # one row
    Column("key_check", LargeBinary),  # an empty message sealed with the store's key
    Column("changes", BigInteger, nullable=False),  # counts the changes to people and their rights
    Column("pin_key", LargeBinary),  # what PINs and passes are hashed with, sealed with the store's key
)

clock = Table(
    "clock",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # one row
    Column("latest", Double, nullable=False),  # the latest time that the clock has shown
    Column("jump", Double, nullable=False),  # the length of its last jump ahead
    Column("jumped_to", Double, nullable=False),
)

people = Table(
    "people",
    metadata,
    Column("name", Text, primary_key=True),
    Column("enrolment", Text, nullable=False),  # random, and new with each voice; empty while they wait to enrol
    Column("version", Text, nullable=False),  # random; changes with the takes
    Column("key", LargeBinary, nullable=False),  # the person's own key, sealed with the store's
    Column("has_digits", Boolean, nullable=False),
    Column("enrolled_at", Double, nullable=False),  # 0 while they wait
    Column("consent", Text, nullable=False),
    Column("id", Text, nullable=False, server_default=""),  # random; stays through a new name or a new enrolment
    Column("suspended", Boolean, nullable=False, server_default=false()),
    Column("listed", Boolean, nullable=False, server_default=true()),  # whether the name in a config means them
    Column("pin", LargeBinary),  # its keyed hash
    Column("pass_start", Double),
    Column("pass_until", Double),
    Column("pass_proof", LargeBinary),  # a keyed hash of the pass
    Index("people_by_age", "enrolled_at", "name"),
    Index("people_by_id", "id", unique=True),
    Index("people_by_pin", "pin", unique=True),
)

HAS_VOICE = people.c.enrolment != ""

former_names = Table(
    "former_names",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # of a name that a deletion or a renaming has set free
    Column("person", Text, nullable=False),  # the id of the last bearer whom a config could mean
)

grants = Table(
    "grants",
    metadata,
    Column("person", Text, ForeignKey("people.id", ondelete="CASCADE"), primary_key=True),
    Column("door", Text, primary_key=True),
    Column("hours", Text, nullable=False),
    Column("start", Double),
    Column("until", Double),
)

group_grants = Table(
    "group_grants",
    metadata,
    Column("group", Text, primary_key=True),
    Column("door", Text, primary_key=True),
    Column("hours", Text, nullable=False),
    Column("start", Double),
    Column("until", Double),
)

memberships = Table(
    "memberships",
    metadata,
    Column("person", Text, ForeignKey("people.id", ondelete="CASCADE"), primary_key=True),
    Column("group", Text, primary_key=True),
    Index("memberships_by_group", "group"),
)

cards = Table(
    "cards",
    metadata,
    Column("key", Text, primary_key=True),  # the number in one spelling
    Column("number", Text, nullable=False),  # as it was given
    Column("person", Text, ForeignKey("people.id", ondelete="CASCADE"), nullable=False),
    # Format 2 let two people have 0123 and 123. Such a card matches only with its own leading zeros.
    Column("exact", Boolean, nullable=False, server_default=false()),
    Index("cards_by_person", "person"),
)

invitations = Table(
    "invitations",
    metadata,
    Column("person", Text, ForeignKey("people.id", ondelete="CASCADE"), primary_key=True),
    Column("digest", LargeBinary, nullable=False),  # the code's keyed hash
    Column("enrolment", Text, nullable=False),  # the person's at the time; with another, the code has ended
    Column("until", Double, nullable=False),
    Column("tries", Integer, nullable=False),
    Index("invitations_by_digest", "digest", unique=True),
)

takes = Table(
    "takes",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("person", Text, ForeignKey("people.name", ondelete="CASCADE"), nullable=False),
    Column("adaptation", Boolean, nullable=False),
    Column("time", Double, nullable=False),
    Column("digits", Text, nullable=False),
    Column("audio", LargeBinary, nullable=False),
    Column("confirmed", Boolean, nullable=False, server_default=false()),  # by a second credential
    Index("takes_by_person", "person", "adaptation", "time"),
)

voiceprints = Table(
    "voiceprints",
    metadata,
    Column("person", Text, ForeignKey("people.name", ondelete="CASCADE"), primary_key=True),
    Column("fingerprint", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

similar_voices = Table(
    "similar_voices",
    metadata,
    Column("person", Text, ForeignKey("people.id", ondelete="CASCADE"), primary_key=True),
    Column("other", Text, ForeignKey("people.id", ondelete="CASCADE"), primary_key=True),
    Column("similarity", Double, nullable=False),  # the cosine of their voiceprints
    Index("similar_voices_by_other", "other"),
)

audit = Table(
    "audit",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("time", Double, nullable=False),
    Column("event", Text, nullable=False),
    Column("speaker", Text),
    Column("door", Text),
    Column("claim", Text),
    Column("reason", Text),
    Column("score", Double),
    Column("speech_seconds", Double),
    Column("actor", Text),
    Column("detail", Text, nullable=False),
    Column("person", Text),  # the id of whoever held the name
    Column("card", Text),
    Index("audit_by_time", "time"),
    Index("audit_by_person", "person", "time"),
    Index("audit_by_reason", "reason", "time"),
    Index("audit_by_event", "event", "time"),
    Index("audit_by_speaker", "speaker", "time"),
    Index("audit_by_door", "door", "time"),
)

lockouts = Table(
    "lockouts",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("failures", Double, nullable=False),
    Column("updated", Double, nullable=False),
    Column("until", Double, nullable=False),
    Column("strikes", Text, nullable=False, server_default="[]"),  # in JSON
)

claims = Table(
    "claims",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # of the door's name and the claim's id
    Column("time", Double, nullable=False),
    Column("node", Text),  # who owes the claim a decision; null once it has one
    Column("pending", Text),  # until then, [door, id] in JSON
    Index("claims_by_time", "time"),
)

rejected_visits = Table(
    "rejected_visits",
    metadata,
    Column("door", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),  # JSON, sealed with the store's key
)

leases = Table(
    "door_leases",
    metadata,
    Column("door", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("expires", Double, nullable=False),
    Column("priority", Boolean, nullable=False, server_default=false()),  # the visit has a card or a PIN
)
