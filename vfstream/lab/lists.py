"""Lists of enrolment recordings and of trials: tab-separated text with a header, and paths relative to the list."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from itertools import islice
from pathlib import Path

from vfstream.errors import VfstreamError

ENROLMENT_LIST = "enroll.tsv"
MAX_TITLE_LINES = 20


class Label(StrEnum):
    TARGET = "target"
    IMPOSTOR = "impostor"
    """A stranger who says the right digits."""
    INSIDER = "insider"
    """Another member of the claimed person's group."""
    REPLAY = "replay"
    """The owner's recording against a fresh prompt."""
    NEAR = "near"
    """The same, with one digit wrong."""


@dataclass(frozen=True)
class EnrolmentRow:
    """One row of enroll.tsv."""

    speaker: str
    path: Path
    prompt: str = ""
    """The digits said; empty for free speech."""
    group: str = ""
    """The installation. A list without groups is one installation."""


@dataclass(frozen=True)
class Trial:
    """One row of a list of trials or visits: a claim, and one person's answers in order."""

    claim: str
    paths: tuple[Path, ...]
    prompts: tuple[str, ...] = ()
    """One for each path; empty for free speech."""
    label: Label | None = None
    written_path: str = ""
    """The `path` cell as the list has it, by which a scores file is matched to the list."""
    line: int = 0


@dataclass(frozen=True)
class Protocol:
    enrolment: list[EnrolmentRow]
    trials: list[Trial]


def read_protocol(trial_list: Path) -> Protocol:
    """A list of trials, and the enroll.tsv beside it."""
    trials = read_trials(trial_list)
    enrolment = read_enrolment(trial_list.with_name(ENROLMENT_LIST))
    return Protocol(enrolment, trials)


def read_enrolment(path: Path) -> list[EnrolmentRow]:
    recordings, groups = [], dict[str, str]()
    for line, row in _rows(path, required=("speaker", "path")):
        speaker, group = row["speaker"], row.get("group", "")
        if groups.setdefault(speaker, group) != group:
            raise VfstreamError(f"{path}, line {line}: {speaker} is in two groups, {groups[speaker]!r} and {group!r}")
        prompt = _digits(row.get("prompt", ""), f"{path}, line {line}")
        recordings.append(EnrolmentRow(speaker, path.parent / row["path"], prompt, group))
    return recordings


def read_trials(path: Path) -> list[Trial]:
    @cache  # A recording is offered as every speaker, and making a Path costs more than the rest of a row.
    def located(cell: str) -> tuple[Path, ...]:
        return tuple(path.parent / name.strip() for name in cell.split(","))

    trials = []
    for line, row in _rows(path, required=("claim", "path")):
        where = f"{path}, line {line}"
        paths = located(row["path"])
        prompts = tuple(_digits(part, where) for part in row["prompt"].split(",")) if row.get("prompt") else ()
        if prompts and (len(prompts) != len(paths) or not all(prompts)):
            raise VfstreamError(f"{where}: {row['prompt']!r} is not one prompt for each of {len(paths)} recordings")
        trials.append(Trial(row["claim"], paths, prompts, _label(row.get("label", ""), where), row["path"], line))
    return trials


def _rows(path: Path, required: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """Each row under the header that is not blank, with its line."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            delimiter, header, above = _find_header(path, file, required)
            reader = csv.reader(file, delimiter=delimiter)
            table = [(above + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except OSError as error:
        raise VfstreamError(f"cannot read {path}: {error.strerror}") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise VfstreamError(f"cannot read {path} as a table in UTF-8: {error}") from error
    rows = []
    for line, cells in table:
        if any(cells[len(header) :]):
            raise VfstreamError(f"{path}, line {line}: there are more cells than the header has")
        if any(cells):
            rows.append((line, row := dict(zip(header, cells, strict=False))))
            if missing := [name for name in required if not row.get(name)]:
                raise VfstreamError(f"{path}, line {line}: the {missing[0]} is missing")
    if not rows:
        raise VfstreamError(f"{path} has a header and no rows")
    _check_leading_zeros(path, {row.get("prompt", ""): line for line, row in reversed(rows)})
    return rows


def _find_header(path: Path, lines: Iterator[str], required: Sequence[str]) -> tuple[str, list[str], int]:
    """The separator, the column names and their line. Spreadsheets also save commas or semicolons, and titles."""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
        for delimiter in "\t;,":
            names = [name.strip().lower() for name in next(csv.reader([line], delimiter=delimiter))]
            if set(required) <= set(names):
                return delimiter, names, number
    raise VfstreamError(f"{path} must start with a tab-separated header that has {' and '.join(required)}")


def _check_leading_zeros(path: Path, lines: dict[str, int]) -> None:
    """A spreadsheet reads 03651 as a number, and the trial would then count as a wrong prompt."""
    longest = max(map(len, lines))
    short = [prompt for prompt in lines if len(prompt) == longest - 1 and prompt.isdigit() and "0" not in prompt]
    if short and not any(prompt.startswith("0") for prompt in lines):
        raise VfstreamError(
            f"{path}, line {lines[short[0]]}: the prompt {short[0]} is a digit shorter than the others; "
            "if a spreadsheet dropped its leading zero, format the column as text"
        )


def _digits(cell: str, where: str) -> str:
    if not re.fullmatch(r"[0-9]*", digits := cell.strip()):
        raise VfstreamError(f"{where}: the prompt {cell!r} is not a string of digits")
    return digits


def _label(cell: str, where: str) -> Label | None:
    try:
        return Label(cell.lower()) if cell else None
    except ValueError:
        raise VfstreamError(f"{where}: the label {cell!r} is not one of {', '.join(Label)}") from None
