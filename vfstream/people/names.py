"""Names that people would take for the same."""

import unicodedata
from collections.abc import Iterable


def similar_names(name: str, names: Iterable[str]) -> list[str]:
    """Those that differ from it, but only in case, accents or punctuation."""
    folded = _fold(name)
    return [other for other in names if other != name and _fold(other) == folded]


def _fold(name: str) -> str:
    decomposed = unicodedata.normalize("NFKD", name).casefold()
    return "".join(c for c in decomposed if not unicodedata.combining(c) and unicodedata.category(c)[0] not in "PZ")
