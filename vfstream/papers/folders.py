"""Corpora that keep each speaker's recordings in one folder."""

from pathlib import Path

from vfstream.errors import VfstreamError

_SUFFIXES = {".wav", ".sph", ".flac", ".ogg", ".opus", ".mp3"}


def speaker_folders(root: Path, *, at_least: int) -> dict[Path, list[Path]]:
    """Each folder that holds audio, at any depth, with its recordings in alphanumeric order."""
    if not root.is_dir():
        raise VfstreamError(f"{root} is not a folder")
    found: dict[Path, dict[str, Path]] = {}
    for path in sorted(root.rglob("*"), key=lambda path: [part.lower() for part in path.parts]):
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith("."):
            # Copies of TIMIT often keep a converted SA1.WAV.wav beside each SA1.WAV.
            found.setdefault(path.parent, {}).setdefault(path.stem.lower().removesuffix(".wav"), path)
    if len(found) < at_least:
        raise VfstreamError(
            f"{root} holds recordings of {len(found)} speakers, and {at_least} or more are needed, one folder each"
        )
    return {folder: list(paths.values()) for folder, paths in found.items()}
