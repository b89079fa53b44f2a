"""Error rates of a score file, computed with none of the product's code.

    python -m corpus.referee LIST.tsv SCORES.tsv

LIST.tsv is a protocol's trials.tsv or visits.tsv.
SCORES.tsv has a header and one row a trial: claim, path, prompt, score, decision, and optionally prompt_ok (1 or 0).
Every trial must have its row. Only the decision `accept` opens the door.
"""

import csv
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def equal_error_rate(targets: NDArray[np.float64], impostors: NDArray[np.float64]) -> float:
    thresholds = np.unique(np.concatenate([targets, impostors, [np.inf]]))
    missed = np.searchsorted(np.sort(targets), thresholds) / len(targets)
    let_in = 1 - np.searchsorted(np.sort(impostors), thresholds) / len(impostors)
    closest = np.abs(missed - let_in).argmin()
    return float(missed[closest] + let_in[closest]) / 2


def judge(trial_list: Path, score_file: Path) -> dict[str, float]:
    """Percentages: the equal error rate, then how often each kind of trial ended each way."""
    answers = {(r["claim"], r["path"], r["prompt"]): r for r in rows(score_file)}
    group = {r["speaker"]: r["group"] for r in rows(trial_list.with_name("enroll.tsv"))}
    members = Counter(group.values())
    scores, outcomes = defaultdict(list), defaultdict(list)
    for trial in rows(trial_list):
        answer, label = answers[trial["claim"], trial["path"], trial["prompt"]], trial["label"]
        score, accepted = float(answer["score"] or "-inf"), answer["decision"] == "accept"
        if np.isnan(score):
            raise ValueError(f"NaN score: {answer}")
        scores[label].append(score)
        if label == "target":
            outcomes["target_rejected"].append(not accepted)
        else:
            outcomes[f"{label}_accepted"].append(accepted)
        if label == "impostor" and members[group[trial["claim"]]] == 1:
            outcomes["impostor_accepted_in_one_person_homes"].append(accepted)
        if label in ("target", "replay", "near") and answer.get("prompt_ok"):
            outcomes[f"{label}_passed_prompt"].append(answer["prompt_ok"] == "1")
    result = {"eer": equal_error_rate(np.array(scores["target"]), np.array(scores["impostor"]))}
    result |= {name: float(np.mean(outcomes[name])) for name in sorted(outcomes)}
    return {name: round(100 * value, 3) for name, value in result.items()}


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(json.dumps(judge(Path(sys.argv[1]), Path(sys.argv[2]))))
