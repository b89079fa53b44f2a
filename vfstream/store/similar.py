"""Which people sound alike. It is stored, so that a claim finds them without opening everybody's voiceprint."""

from collections.abc import Collection, Mapping

from sqlalchemy import bindparam, delete, select

from vfstream.store.database import Database
from vfstream.store.schema import people, similar_voices

_OTHER = people.alias("other")
_CLOSEST = (
    select(_OTHER.c.name, similar_voices.c.similarity)
    .join_from(people, similar_voices, people.c.id == similar_voices.c.person)
    .join(_OTHER, _OTHER.c.id == similar_voices.c.other)
    .where(people.c.name.in_(bindparam("names")), _OTHER.c.name.not_in(bindparam("names")))
    .order_by(similar_voices.c.similarity, _OTHER.c.name)
)


class SimilarVoices:
    def __init__(self, database: Database) -> None:
        self._database = database

    def to(self, names: Collection[str]) -> dict[str, float]:
        """The other people who are paired with any of these, each with their highest similarity."""
        with self._database.read() as connection:
            return {row.name: row.similarity for row in connection.execute(_CLOSEST, {"names": list(names)})}

    def replace(self, name: str, similarities: Mapping[str, float]) -> None:
        """Pairs the person with these others, in both directions. Whoever has gone meanwhile is left out."""
        with self._database.write() as connection:
            named = select(people.c.name, people.c.id).where(people.c.name.in_([name, *similarities]))
            ids = {row.name: row.id for row in connection.execute(named.with_for_update(key_share=True, read=True))}
            own = ids.pop(name)
            connection.execute(
                delete(similar_voices).where((similar_voices.c.person == own) | (similar_voices.c.other == own))
            )
            rows = [
                {"person": first, "other": second, "similarity": similarities[other]}
                for other, theirs in ids.items()
                for first, second in ((own, theirs), (theirs, own))
            ]
            if rows:
                connection.execute(self._database.insert(similar_voices).on_conflict_do_nothing(), rows)
