import pytest

from vfstream.store import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    return tmp_path / "store.db" if request.param == "sqlite" else request.getfixturevalue("postgresql_url")


@pytest.fixture
def reopen(location, tmp_path):
    """Opens the same store again, as another process or node would."""
    opened = []

    def open_store():
        opened.append(Store(location, key_file=tmp_path / "key"))
        return opened[-1]

    yield open_store
    for store in opened:
        store.close()


@pytest.fixture
def store(reopen):
    return reopen()
