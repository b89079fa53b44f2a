"""Finds the neural model, and downloads it from the Hugging Face hub."""

import hashlib
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from vfstream.errors import ModelError

NO_MODEL = "none"


@dataclass(frozen=True)
class Source:
    repository: str
    revision: str
    file: str
    sha256: str


CAMPPLUS = Source(
    repository="csukuangfj/speaker-embedding-models",
    revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    file="3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    sha256="aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
)


def fetched_path() -> Path:
    """Among the user's data and not in a cache, which a cleaner may empty while a door depends on it."""
    return user_data_path("vfstream") / "models" / CAMPPLUS.file


def locate(model: str | None, *, download: bool = True) -> Path | None:
    """The file that `--model` names, or None for "none".

    With no name it is the fetched model. If that is missing, a person at a terminal gets it downloaded, unless
    `download` is false; anyone else gets a ModelError, so that a service never waits on the network unasked.
    """
    if model:
        if model.lower() == NO_MODEL:
            return None
        path = Path(model).expanduser()
        if not path.is_file():
            raise ModelError(f"there is no model file at {path}; name an ONNX file, or `none` for the built-in experts")
        return path
    if fetched_path().is_file():
        return fetched_path()
    if download and all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        return fetch()
    raise ModelError(
        "the neural model has not been downloaded: run `vfstream model fetch`, or pass `--model PATH`, "
        "or `--model none` for the less accurate built-in experts"
    )


def fetch(target: Path | None = None) -> Path:
    """Download the model unless an intact copy is there. Nothing but a verified file ever has the final name."""
    target = target or fetched_path()
    if target.is_dir():
        target /= CAMPPLUS.file
    try:
        if target.is_file() and _sha256(target) == CAMPPLUS.sha256:
            return target
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            downloaded = _download(Path(folder))
            if (found := _sha256(downloaded)) != CAMPPLUS.sha256:
                raise ModelError(f"the download's SHA-256 is {found}, not {CAMPPLUS.sha256}, so it was discarded")
            downloaded.replace(target)
    except OSError as error:
        raise ModelError(f"cannot write the model to {target}: {error.strerror}") from error
    return target


def _download(folder: Path) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        # The file is public, so the user's token is not sent.
        return Path(
            hf_hub_download(
                CAMPPLUS.repository, CAMPPLUS.file, revision=CAMPPLUS.revision, local_dir=folder, token=False
            )
        )
    except Exception as error:  # The client, its HTTP library and its transfer library share no base class.
        cause = " ".join(str(error.__cause__ or error).split())
        raise ModelError(
            f"cannot download the model: {cause}\nFetch {CAMPPLUS.file} from huggingface.co/{CAMPPLUS.repository} "
            "on another machine and pass `--model PATH`, or set HF_ENDPOINT to a mirror."
        ) from error


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
