"""Names in messages: those that people would take for the same, and lists that must stay short."""

import unicodedata
from collections.abc import Collection, Iterable


def similar_names(name: str, names: Iterable[str]) -> list[str]:
    """Those that differ from it, but only in case, accents or punctuation."""
    folded = fold(name)
    return [other for other in names if other != name and fold(other) == folded]


def short_list(names: Collection[str], most: int = 10) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(sorted(names)[:most]) + more


def fold(name: str) -> str:
    decomposed = unicodedata.normalize("NFKD", name).casefold()
    return "".join(c for c in decomposed if not unicodedata.combining(c) and unicodedata.category(c)[0] not in "PZ")
