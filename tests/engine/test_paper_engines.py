"""The papers' systems behind the engine and the command line."""

import json
from importlib.util import find_spec

import numpy as np
import pytest
from servers import require

from vfstream.engine.outcome import Reason
from vfstream.models.loading import load_engine

OWNER = "ar01"
LENIENT = 0.05


@pytest.fixture(scope="module")
def arabic(protocol):
    return protocol("arabic-clean")


@pytest.mark.parametrize("spec", ["cohort", "cohort:concatenation:mfcc+macv", "crossmatch"])
def test_one_person_is_let_in_and_chunk_size_changes_nothing(spec, arabic):
    require("crossmatch" not in spec or find_spec("hmmlearn"), "hmmlearn")
    engine = load_engine(system=spec)
    candidates = {OWNER: engine.enrol(arabic.takes(OWNER))}
    rng = np.random.default_rng(0)

    def verdicts(label, cuts, rate=LENIENT):
        for row in arabic.rows("trials", claim=OWNER, label=label)[:6]:
            attempt = engine.attempt(candidates, prompt=row["prompt"], false_accept_rate=rate)
            samples = arabic.audio(row["path"])
            for chunk in np.split(samples, np.sort(rng.integers(len(samples), size=cuts))):
                attempt.feed(chunk)
            verdict = attempt.finish()
            yield verdict.reason, verdict.score

    whole = list(verdicts("target", 0))
    assert whole == list(verdicts("target", 40))
    assert [reason for reason, _ in whole].count(Reason.MATCH) >= 3
    assert [reason for reason, _ in verdicts("impostor", 0, 0.01)].count(Reason.NO_MATCH) >= 5


def test_one_store_serves_each_system_without_enrolling_again(cli, arabic, tmp_path):
    require(find_spec("hmmlearn"), "hmmlearn")
    store, rows = ("--store", tmp_path / "store.db"), arabic.rows("enroll", speaker=OWNER)
    files, prompts = [arabic.folder / row["path"] for row in rows], ",".join(row["prompt"] for row in rows)
    assert cli("enroll", OWNER, *files, "--prompts", prompts, "--model", "none", *store).returncode == 0

    def score(label, spec):
        row = arabic.rows("trials", claim=OWNER, label=label)[0]
        claim = (OWNER, arabic.folder / row["path"], "--prompt", row["prompt"])
        return json.loads(cli("verify", *claim, "--json", "--system", spec, *store).stdout)["score"]

    for spec in ("cohort:opinion", "crossmatch:zscore:sum"):
        assert score("target", spec) > score("impostor", spec)
    refused = cli("verify", OWNER, files[0], "--system", "cohort:sum", *store)
    assert refused.returncode == 2
    assert "concatenation, opinion, joint" in " ".join(refused.stderr.split())
