import json


def test_a_table_makes_a_store_only_when_it_is_confirmed(cli, tmp_path):
    (table := tmp_path / "people.csv").write_text("Name;Card;Door\nalice;0012;front\nbob;;\n")
    store = ("--store", tmp_path / "site" / "store.db")
    assert "alice: new, waiting to enrol; card 0012; door front" in cli("import", table, "--dry-run", *store).stdout
    assert "Add --yes" in cli("import", table, *store).stderr
    assert not (tmp_path / "site").exists()
    assert "Imported." in cli("import", table, "--yes", *store).stdout
    assert "nothing changes" in cli("import", table, *store).stdout
    people = json.loads(cli("rights", "--json", *store).stdout)
    assert [(person["name"], person["has_voice"]) for person in people] == [("alice", False), ("bob", False)]
    assert cli("list", *store).stdout.count("waiting to enrol") == 2
    assert cli("rights", "--csv", *store).stdout.splitlines()[1:] == ["alice,'0012,,front,,,", "bob,,,,,,"]
    assert cli("delete", "bob", "--yes", *store).returncode == 0
