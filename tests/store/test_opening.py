import base64
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from rows import add, contents
from servers import free_port

from vfstream.store import NoStoreError, Store, StoreError, migrations, schema


def test_the_migrations_build_the_schema_that_the_code_uses(store):
    assert ScriptDirectory(Path(migrations.__file__).parent).get_current_head() == schema.REVISION
    with store.database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


def test_processes_that_create_one_store_at_once_agree(location, tmp_path, reopen):
    script = "import sys; from vfstream.store import Store, migrations; print(flush=True); input();"
    script += "Store(sys.argv[1], key_file=sys.argv[2]).audit.change('opened', None)"
    command = [sys.executable, "-c", script, location, tmp_path / "key"]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0, 0]
    assert len(list(reopen().audit.entries())) == 3


def test_a_current_store_opens_without_alembic(tmp_path):
    Store(tmp_path).close()
    script = "import sys; from vfstream.store import Store; Store(sys.argv[1]); print('alembic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "False\n"


@pytest.mark.parametrize(
    ("text", "cause"), [(None, "is missing"), (base64.b64encode(bytes(32)), "wrong key"), (b"", "not a key")]
)
def test_a_lost_or_wrong_key_destroys_nothing(store, reopen, text, cause):
    add(store, "alice")
    before, key = contents(store), store.key_file.read_bytes()
    store.key_file.unlink()
    if text is not None:
        store.key_file.write_bytes(text)
    with pytest.raises(StoreError, match=cause):
        reopen()
    assert (store.key_file.read_bytes() if store.key_file.exists() else None) == text
    store.key_file.write_bytes(key.strip() + b"\r\n")
    assert contents(reopen()) == before


def test_the_key_can_come_from_systemd_or_the_environment(tmp_path, monkeypatch):
    Store(tmp_path / "s.db").close()
    (tmp_path / "s.db.key").rename(tmp_path / "store-key")
    for variable, value in [("CREDENTIALS_DIRECTORY", tmp_path), ("VFSTREAM_KEY_FILE", tmp_path / "store-key")]:
        with monkeypatch.context() as patch:
            patch.setenv(variable, str(value))
            with Store(tmp_path / "s.db") as store:
                assert store.key_file == tmp_path / "store-key"


def test_only_the_owner_can_read_anything(tmp_path):
    folder = tmp_path / "new 100% ?#"
    previous = os.umask(0)
    try:
        with Store(f"sqlite:///{folder}/s.db") as store:
            add(store, "alice")
            modes = {path.name: path.stat().st_mode & 0o777 for path in [folder, *folder.iterdir()]}
    finally:
        os.umask(previous)
    assert modes == {folder.name: 0o700} | {f"s.db{end}": 0o600 for end in ("", "-wal", "-shm", ".key")}
    (folder / "s.db").chmod(0o644)
    Store(folder / "s.db").close()
    assert (folder / "s.db").stat().st_mode & 0o777 == 0o600


def test_looking_for_a_store_does_not_create_one(location, tmp_path):
    with pytest.raises(NoStoreError):
        Store(location, key_file=tmp_path / "key", create=False)
    assert list(tmp_path.iterdir()) == []


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("not a database\n" * 100)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE recipes (name)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, cause in [("notes", "not a database"), ("other", "another program's"), ("notes/s.db", "cannot open")]:
        with pytest.raises(StoreError, match=cause):
            Store(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_store_from_a_later_release_is_refused(store, reopen):
    with store.database.write() as connection:
        connection.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(StoreError, match="later release"):
        reopen()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:hunter2@127.0.0.1:{port}/db",
        "postgres://u@127.0.0.1:{port}/db?password=hunter2",
        "postgresql://u:a@hunter2@127.0.0.1:{port}/db",
        "postgresql://u:hunter2/db",
        "mysql://u:hunter2@127.0.0.1:{port}/db",
    ],
)
def test_errors_do_not_show_the_password(url):
    with pytest.raises(StoreError) as caught:
        Store(url.format(port=free_port()))
    assert "hunter2" not in str(caught.value)


def test_a_store_outlives_a_restart_of_postgresql(postgresql, postgresql_url, tmp_path):
    with Store(postgresql_url, key_file=tmp_path / "key") as store:
        add(store, "alice")
        postgresql.stop()
        try:
            with pytest.raises(StoreError):
                store.roster.revision()
        finally:
            postgresql.start()
        assert list(contents(store)) == ["alice"]
