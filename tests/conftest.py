"""Fixtures for every test: the corpus, the engines, real servers and the command line."""

import csv
import fcntl
import logging
import os
import shutil
import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from servers import EmbeddedBroker, Mosquitto, PostgreSQL, find_program, require
from threadpoolctl import threadpool_limits

from corpus import CLIPS
from corpus.model import MODEL
from corpus.render import render
from vfstream.cli.main import main
from vfstream.engine.outcome import Take
from vfstream.sources.files import read_audio

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

CORPUS = os.environ.get("VFSTREAM_CORPUS")
CACHE = Path(__file__).parents[1] / "build" / "test-cache"
"""Shared by all workers and runs, so that the 8-bit model and Matplotlib's font list are made once."""


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """Keeps tests and their subprocesses away from the user's own store, key and settings, and to one thread."""
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        for name in [name for name in os.environ if name.startswith("VFSTREAM_")]:
            patch.delenv(name)
        for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        patch.setenv("XDG_CACHE_HOME", str(CACHE))
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            patch.setenv(name, "1")
        yield


@pytest.fixture(scope="session")
def clips():
    require(CLIPS.is_dir(), "the corpus (docs/measurements/corpus.md)")
    return CLIPS


@pytest.fixture(scope="session")
def model_path():
    require(MODEL.is_file(), "the speaker model (vfstream model fetch)")
    return MODEL


@dataclass(frozen=True)
class Protocol:
    """A rendered protocol: enroll.tsv, trials.tsv, visits.tsv and their recordings."""

    folder: Path

    def rows(self, name, **wanted):
        """The rows of `name`.tsv that have the wanted values, such as rows("trials", label="target")."""
        with (self.folder / f"{name}.tsv").open(newline="") as file:
            return [row for row in csv.DictReader(file, delimiter="\t") if wanted.items() <= row.items()]

    def audio(self, path):
        return read_audio(self.folder / path)

    def takes(self, speaker):
        rows = self.rows("enroll", speaker=speaker)
        return [Take(self.audio(row["path"]), row["prompt"], row["path"]) for row in rows]


@pytest.fixture(scope="session")
def protocol(clips, tmp_path_factory):
    """protocol("libri-clean") renders it once a run, unless the folder VFSTREAM_CORPUS holds it already."""
    base = tmp_path_factory.getbasetemp()
    out = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "corpus"  # One for all of a run's workers.
    out.mkdir(exist_ok=True)

    def rendered(name):
        if CORPUS and (Path(CORPUS) / name).is_dir():
            return Protocol(Path(CORPUS) / name)
        with (out / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return Protocol(render(name, clips, out))

    return rendered


@pytest.fixture(scope="session")
def engine(model_path):
    """The default system."""
    from vfstream.models.loading import load_engine

    return load_engine(str(model_path))


@pytest.fixture(scope="session")
def builtin_engine():
    """The experts of `--model none`, which need nothing from outside the package."""
    from vfstream.models.loading import load_engine

    return load_engine("none")


@pytest.fixture
def mosquitto(tmp_path_factory):
    broker = Mosquitto(tmp_path_factory.mktemp("mosquitto"))
    broker.start()
    yield broker
    broker.kill()


@pytest.fixture
def broker(request):
    """Mosquitto, or the embedded broker where there is none. A test that also takes `mosquitto` gets that one."""
    if find_program("mosquitto") or "mosquitto" in request.fixturenames:
        yield request.getfixturevalue("mosquitto")
    else:
        with closing(EmbeddedBroker()) as embedded:
            yield embedded


@pytest.fixture(scope="session")
def postgresql():
    server = PostgreSQL()
    server.start()
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.fixture
def postgresql_url(postgresql):
    with postgresql.database() as url:
        yield url


@pytest.fixture
def cli(capsys):
    """cli("verify", name, path) runs the command in this process, and returns what subprocess.run would."""

    def run(*args):
        capsys.readouterr()
        # A command may set up logging, which must not outlive it: its stream is closed with this test.
        root = logging.getLogger()
        handlers, level = root.handlers[:], root.level
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        root.handlers = handlers
        root.setLevel(level)
        return subprocess.CompletedProcess(args, stop.value.code, *capsys.readouterr())

    return run
