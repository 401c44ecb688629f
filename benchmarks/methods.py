"""Every method on real text: python -m benchmarks.methods DATA_DIR [METHOD...]

The cohort is 1,000 NEISS narratives, enriched for cases so that the slow methods finish on a CPU.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.timing import command
from smartai import Screener
from smartai.models.classical.spec import SPECS as CLASSICAL
from smartai.models.networks.spec import SPECS as NETWORKS

ENCODER, CHAT = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = '[llm.questions]\nalcohol = "Had the patient been drinking alcohol?"\ndrug = "Were drugs involved?"\n'
METHODS = {
    **{f"{method.name}, TF-IDF": f"--arch {method.name} --features words" for method in CLASSICAL},
    "svm, rule results": "--arch svm --features rules",
    **{f"{method.name}, concepts": f"--arch {method.name}" for method in NETWORKS},
    "cnn, words": "--arch cnn --features words",
    "cnn, concepts and words": "--arch cnn --features cuis+words",
    "bilstm": "--arch bilstm",
    "char-lstm": "--arch char-lstm",
    "encoder": f"--arch encoder --base {ENCODER}",
    "encoder, mean pooling": f"--arch encoder --base {ENCODER} --pooling mean",
    "setfit": f"--arch setfit --base {ENCODER}",
    "prompt, zero-shot": f"--arch prompt --base {CHAT} --prompt zero-shot",
    "llm (LoRA)": f"--arch llm --base {CHAT}",
    **{
        f"prompt, {mode}": f"--arch prompt --base {CHAT} --prompt {mode}"
        for mode in ("few-shot", "guideline", "retrieval")
    },
}


def enriched(notes):
    drug, alcohol = notes[notes.drug == 1], notes[(notes.drug == 0) & (notes.alcohol == 1)]
    cases = pd.concat([drug.sample(150, random_state=0), alcohol.sample(150, random_state=0)])
    return pd.concat([cases, notes[notes.drug + notes.alcohol == 0].sample(700, random_state=0)]).sort_index()


def notes_a_second(screener, notes):
    """On as many notes as take a second, loading excluded."""
    for count in (10, 40, 400, len(notes)):
        start = time.perf_counter()
        screener.screen(notes[["encounter_id", "text"]][:count])
        if (elapsed := time.perf_counter() - start) > 1 and count > 10:
            break
    return count / elapsed


def row(name, truth, scores, training, speed):
    areas = " | ".join(f"{average_precision_score(truth[label], scores[label]):.3f}" for label in ("alcohol", "drug"))
    print(f"| {name} | {areas} | {training} | {speed:,.0f} |", flush=True)


def main(data, chosen):
    everything = pd.read_csv(data / "neiss.csv")
    notes = enriched(everything).set_index("encounter_id", drop=False)
    print("| Method | Alcohol AUPRC | Drug AUPRC | `train`, seconds | Notes a second |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        notes.to_csv(folder / "notes.csv", index=False)
        (folder / "smartai.toml").write_text(f'notes = "notes.csv"\nlabels = ["alcohol", "drug"]\n{QUESTIONS}')
        for number, method in enumerate(chosen or METHODS):
            elapsed, _ = command("train", *METHODS[method].split(), "--out", number, cwd=folder)
            held_out = pd.read_parquet(folder / f"{number}/predictions.parquet").query("_split == 'validation'")
            truth = notes.loc[held_out.encounter_id]
            if not number:
                rules = Screener.from_rules()
                points = rules.screen(truth[["encounter_id", "text"]].reset_index(drop=True))
                scores = {
                    "alcohol": points.alcohol_score,
                    "drug": points[["opioid_score", "non_opioid_score"]].max(axis=1),
                }
                row("misuse rules", truth, scores, "none", notes_a_second(rules, everything))
            scores = {label: held_out[f"_raw_{label}"] for label in ("alcohol", "drug")}
            row(
                method, truth, scores, f"{elapsed:.0f}", notes_a_second(Screener.load(folder / str(number)), everything)
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
