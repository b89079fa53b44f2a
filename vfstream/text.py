"""Users' text, made fit to store and to show."""

import re
import unicodedata

from vfstream.errors import VfstreamError

MAX_NAME_LENGTH = 100

_JOINERS = "\u200c\u200d"  # part of ordinary spelling in Persian and in Indic scripts
_FORMULA = r"""(?=[\s"']*[=+\-@])"""


def printable(text: str) -> str:
    """Control characters become escapes, so that they reach no terminal. PostgreSQL cannot store some of them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in _JOINERS else c.encode("unicode_escape").decode() for c in text)


def as_cell(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula, also if it splits cells at semicolons."""
    return re.sub(f"(^|;){_FORMULA}", r"\1'", text)


def from_cell(cell: str) -> str:
    """Undoes `as_cell`."""
    return re.sub(f"(^|;)'{_FORMULA}", r"\1", cell) if "'" in cell else cell


def canonical(name: str) -> str:
    """The one spelling of a name, however a keyboard composed its accents and spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def is_name(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME_LENGTH and printable(name) == name


def clean_name(name: str) -> str:
    """The name under which a person is enrolled."""
    if not is_name(cleaned := canonical(name)):
        raise VfstreamError(f"a name is 1 to {MAX_NAME_LENGTH} printable characters, not {name[:MAX_NAME_LENGTH]!r}")
    return cleaned
