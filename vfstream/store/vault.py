"""People's audio and voiceprints, sealed on the way in and opened on the way out.

The descriptions under which data is sealed are part of the stored format.
"""

import io
import struct
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import soundfile
from sqlalchemy import ColumnElement, Table, bindparam, delete, exists, select, update

from vfstream.audio.units import RATE, Samples
from vfstream.engine.outcome import Take
from vfstream.store.database import Database
from vfstream.store.keys import Key, StoreKey
from vfstream.store.schema import HAS_VOICE, people, site, takes, voiceprints
from vfstream.store.similar import SimilarVoices

MAX_VOICEPRINTS = 3
"""For each person. Nodes or commands with different models each keep their own, and do not rebuild in turns."""

_FULL_SCALE_BITS = 23
_PIN_KEY = "key for PINs"


class Stamp(NamedTuple):
    """One state of one person. What was read or built under a stamp is void once that has changed."""

    name: str
    enrolment: str
    version: str


class StoredVoiceprint(NamedTuple):
    """A serialised voiceprint, and the engine that it fits."""

    fingerprint: str
    data: bytes
    similar: Mapping[str, float] | None = None
    """Those who sound most like it. None leaves the person's pairs as they are."""


class Takes(NamedTuple):
    enrolment: list[Take]
    adaptation: list[Take]


_IS_STAMPED: ColumnElement[bool] = (people.c.name == bindparam("name")) & (people.c.version == bindparam("version"))
_KEY = select(people.c.key).where(_IS_STAMPED)
_KEY_OF = select(people.c.key).where(people.c.name == bindparam("name"))
_TAKES = select(people.c.key, takes).join_from(people, takes).where(_IS_STAMPED).order_by(takes.c.id)
_VOICEPRINT = (
    select(people.c.key, voiceprints.c.data)
    .join_from(people, voiceprints)
    .where(_IS_STAMPED, voiceprints.c.fingerprint == bindparam("fingerprint"))
)


class Vault:
    def __init__(self, database: Database, key: StoreKey) -> None:
        self._database = database
        self._key = key
        self.similar = SimilarVoices(database)

    def takes(self, stamp: Stamp) -> Takes | None:
        """None if the person has changed or gone."""
        with self._database.read() as connection:
            rows = connection.execute(_TAKES, stamp._asdict()).all()
        found = Takes([], [])
        for row in rows:
            key = Key(self.open_secret(stamp.name, row.key))
            audio = key.open(row.audio, _describe_take(stamp.name, row.digits, row.adaptation, row.confirmed))
            kind = found.adaptation if row.adaptation else found.enrolment
            kind.append(Take(decode_audio(audio), row.digits, f"stored take {len(kind) + 1}", row.time, row.confirmed))
        return found if rows else None

    def voiceprint(self, stamp: Stamp, fingerprint: str) -> bytes | None:
        with self._database.read() as connection:
            row = connection.execute(_VOICEPRINT, stamp._asdict() | {"fingerprint": fingerprint}).first()
        if row is None:
            return None
        return Key(self.open_secret(stamp.name, row.key)).open(row.data, f"voiceprint of {stamp.name}")

    def save_voiceprint(self, stamp: Stamp, voiceprint: StoredVoiceprint) -> bool:
        """False if the person has changed or gone since `stamp`."""
        with self._database.write() as connection:
            sealed_secret = connection.scalar(_KEY.with_for_update(), stamp._asdict())
            if sealed_secret is None:
                return False
            data = Key(self.open_secret(stamp.name, sealed_secret)).seal(voiceprint.data, f"voiceprint of {stamp.name}")
            theirs = voiceprints.c.person == stamp.name
            rest = select(voiceprints.c.fingerprint).where(theirs, voiceprints.c.fingerprint != voiceprint.fingerprint)
            kept = rest.order_by(voiceprints.c.time.desc()).limit(MAX_VOICEPRINTS - 1)
            connection.execute(delete(voiceprints).where(theirs, voiceprints.c.fingerprint.not_in(kept)))
            row = {"person": stamp.name, "fingerprint": voiceprint.fingerprint, "time": time.time(), "data": data}
            connection.execute(voiceprints.insert(), row)
            if voiceprint.similar is not None:
                self.similar.replace(stamp.name, voiceprint.similar)
        return True

    def fingerprints(self, name: str) -> list[str]:
        """Of the person's voiceprints, newest first."""
        query = select(voiceprints.c.fingerprint).where(voiceprints.c.person == name)
        with self._database.read() as connection:
            return list(connection.scalars(query.order_by(voiceprints.c.time.desc())))

    def stale(self, fingerprint: str) -> list[Stamp]:
        """The enrolled who have no voiceprint for that engine, the longest enrolled first."""
        built = exists().where(voiceprints.c.person == people.c.name, voiceprints.c.fingerprint == fingerprint)
        query = select(*(people.c[field] for field in Stamp._fields)).where(HAS_VOICE, ~built)
        with self._database.read() as connection:
            return list(map(Stamp._make, connection.execute(query.order_by(people.c.enrolled_at, people.c.name))))

    def secret(self, stamp: Stamp) -> bytes | None:
        """The person's own key."""
        with self._database.read() as connection:
            sealed = connection.scalar(_KEY, stamp._asdict())
        return None if sealed is None else self.open_secret(stamp.name, sealed)

    def seal_secret(self, name: str, secret: bytes) -> bytes:
        return self._key.seal(secret, f"key of {name}")

    def open_secret(self, name: str, sealed: bytes) -> bytes:
        return self._key.open(sealed, f"key of {name}")

    def pin_key(self) -> bytes | None:
        """What PINs and passes are hashed with. It is not the store's key, so they outlive a restore under another."""
        with self._database.read() as connection:
            sealed = connection.scalar(select(site.c.pin_key))
        return None if sealed is None else self._key.open(sealed, _PIN_KEY)

    def set_pin_key(self, secret: bytes) -> None:
        with self._database.write() as connection:
            connection.execute(update(site).values(pin_key=self._key.seal(secret, _PIN_KEY)))

    def rename(self, old: str, new: str) -> None:
        """Sealed data is bound to the name, so all of it is sealed again."""
        with self._database.write() as connection:
            secret = self.open_secret(old, connection.execute(_KEY_OF, {"name": old}).scalar_one())
            key = Key(secret)
            rows: dict[Table, list[dict[str, Any]]] = {}
            for table in (takes, voiceprints):
                found = connection.execute(select(table).where(table.c.person == old))
                rows[table] = [row._asdict() | {"person": new} for row in found]
                connection.execute(delete(table).where(table.c.person == old))
            for row in rows[takes]:
                before, after = (
                    _describe_take(name, row["digits"], row["adaptation"], row["confirmed"]) for name in (old, new)
                )
                row["audio"] = key.seal(key.open(row["audio"], before), after)
            for row in rows[voiceprints]:
                row["data"] = key.seal(key.open(row["data"], f"voiceprint of {old}"), f"voiceprint of {new}")
            connection.execute(
                update(people).where(people.c.name == old).values(name=new, key=self.seal_secret(new, secret))
            )
            for table, resealed in rows.items():
                if resealed:
                    connection.execute(table.insert(), resealed)

    @staticmethod
    def seal_take(name: str, secret: bytes, take: Take, *, adaptation: bool) -> dict[str, Any]:
        """A row of `takes`."""
        confirmed = adaptation and take.confirmed
        audio = Key(secret).seal(encode_audio(take.samples), _describe_take(name, take.digits, adaptation, confirmed))
        kind = {"adaptation": adaptation, "confirmed": confirmed}
        return kind | {"person": name, "time": time.time(), "digits": take.digits, "audio": audio}


def _describe_take(name: str, digits: str, adaptation: bool, confirmed: bool) -> str:
    kind = "confirmed" if confirmed else "adaptation" if adaptation else "enrolment"
    return f"{kind} audio of {name} ({digits or 'free speech'})"


def encode_audio(samples: Samples) -> bytes:
    """A signed byte that scales it, then 24-bit FLAC.

    Scaling by a power of two keeps 16-bit audio exact, and keeps the precision of very quiet or very loud float audio.
    """
    exponent = int(np.clip(np.frexp(np.abs(samples).max())[1], -127, 127))
    steps = np.ldexp(samples.astype(np.float64), _FULL_SCALE_BITS - exponent).round()
    flac = io.BytesIO()
    words = np.minimum(steps, 2**_FULL_SCALE_BITS - 1).astype(np.int32) << 8
    soundfile.write(flac, words, RATE, "PCM_24", format="FLAC")
    return struct.pack("b", exponent) + flac.getvalue()


def decode_audio(data: bytes) -> Samples:
    (exponent,) = struct.unpack_from("b", data)
    words, _ = soundfile.read(io.BytesIO(data[1:]), dtype="int32")
    samples: Samples = np.ldexp((words >> 8).astype(np.float32), exponent - _FULL_SCALE_BITS)
    return samples
