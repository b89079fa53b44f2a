import functools

import pytest

from vfstream.demo.voices import NEIGHBOUR, OWNER


@pytest.fixture(scope="session")
def owner(builtin_engine):
    return builtin_engine.enrol(OWNER.enrolment())


@pytest.fixture(scope="session")
def neighbour(builtin_engine):
    return builtin_engine.enrol(NEIGHBOUR.enrolment())


@pytest.fixture(scope="session")
def enrolled(engine, protocol):
    """enrolled("arabic-clean", "ar01") is a real speaker's voiceprint in the default system."""
    return functools.cache(lambda name, speaker: engine.enrol(protocol(name).takes(speaker), vetted=True))
