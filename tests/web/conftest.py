import functools

import pytest
from console_rig import Console

from vfstream.demo.voices import OWNER


class CachingEngine:
    """The real engine, except that the owner's voiceprint is built once for all tests."""

    def __init__(self, engine):
        self._engine = engine
        self.takes = OWNER.enrolment()
        self._voiceprint = functools.cache(lambda: engine.enrol(self.takes))

    def enrol(self, takes, adaptation=()):
        return self._voiceprint() if takes is self.takes else self._engine.enrol(takes, adaptation)

    def __getattr__(self, name):
        return getattr(self._engine, name)


@pytest.fixture(scope="session")
def console_engine(builtin_engine):
    return CachingEngine(builtin_engine)


@pytest.fixture
def console(console_engine, tmp_path):
    with Console(console_engine, tmp_path) as running:
        yield running
