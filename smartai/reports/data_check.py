"""What was read, and what would trouble training."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from smartai.calibration.decision import FEWEST_CASES
from smartai.cohort.cohort import Cohort, NoteBatch
from smartai.cohort.labels import has_label, patient_keys, read_labels, read_weights
from smartai.concept_extraction.extractor import Extractor
from smartai.config import Settings
from smartai.fairness.groups import STANDARD, group_of, in_order
from smartai.reports.page import Table
from smartai.schema import Array, Floats
from smartai.support.progress import progress
from smartai.support.threads import map_in_order

# A fifth of the cases reach the validation cohort.
_FEWEST_TO_CALIBRATE = 5 * FEWEST_CASES


def _share(count: float, total: float) -> str:
    return f"{int(count):,} ({count / total:.1%})" if total else "0"


def counts_table(cohort: Cohort, every_version: Cohort) -> Table:
    notes, encounters = cohort.notes, len(cohort.encounters)
    read = len(notes) + sum(cohort.counts.values())
    rows = [
        ["Encounters", f"{encounters:,}"],
        ["Patients", f"{len(set(patient_keys(cohort.encounters))):,}"],
        ["Notes read", f"{read:,}"],
        ["Notes that count", _share(len(notes), read)],
    ]
    if every_version.notes["hours"].notna().any() or any("hours" in reason for reason in cohort.counts):
        late = sum(count for reason, count in cohort.counts.items() if "hours" in reason)
        inside = len(every_version.notes)
        rows.append([f"Notes inside the {cohort.window_hours:g}-hour window", _share(inside, inside + late)])
    rows += [[f"Left out: {reason}", _share(count, read)] for reason, count in cohort.counts.items()]
    copies = notes.duplicated(["encounter", "size", "checksum"]).sum()
    rows.append(["Duplicates: the same text again in an encounter", _share(copies, len(notes))])
    rows.append(["Encounters with no text that counts", _share((cohort.note_counts == 0).sum(), encounters)])
    return Table(["", ""], rows, "Counts")


def coverage_table(cohort: Cohort, extractor: Extractor, settings: Settings) -> Table:
    has_substance = np.array(extractor.vocabulary.substances) != ""

    def counted(batch: NoteBatch) -> Array:
        reading = extractor.read(batch.texts)
        bounds = reading.mention_bounds[batch.bounds]
        substances = np.diff(np.r_[0, np.cumsum(has_substance[reading.mentions.what])][bounds])
        leaks = np.unique(reading.note_of(extractor.group_hits(reading, "screening_score").first))
        return np.array(
            [len(substances), len(reading.flags), (np.diff(bounds) > 0).sum(), (substances > 0).sum(), len(leaks)]
        )

    totals = np.zeros(5, int)
    with progress("Extracting", len(cohort.encounters)) as advance:
        for counts in map_in_order(counted, cohort.batches(), settings.workers):
            totals += counts
            advance(counts[0])
    _, mentions, with_concept, with_substance, leaking = totals
    with_text = (cohort.note_counts > 0).sum()
    rows = [
        ["Concepts per encounter", f"{mentions / max(with_text, 1):,.1f}"],
        ["Encounters with a concept", _share(with_concept, with_text)],
        ["Encounters that mention a substance", _share(with_substance, with_text)],
        ["Notes with a leaked AUDIT or DAST score, which models never see", _share(leaking, len(cohort.notes))],
    ]
    return Table(["", ""], rows, "Lexicon coverage")


def _prevalence_table(truth: Floats, labels: Sequence[str], months: Array) -> Table:
    grouped = pd.DataFrame(truth, columns=list(labels)).groupby(
        np.where(np.isnat(months), "unknown", months.astype(str))
    )
    rows = [
        [month, f"{len(some):,}", *(_share(some[name].sum(), some[name].count()) for name in labels)]
        for month, some in grouped
    ]
    return Table(["Month", "Encounters", *labels], rows, "Prevalence by month")


def encounter_tables(cohort: Cohort, labels: Sequence[str], months: Array, settings: Settings) -> Iterator[Table | str]:
    encounters, size, weak = cohort.encounters, len(cohort.encounters), settings.weak_labels is not None
    read_weights(encounters)
    rows = []
    for by in STANDARD:
        groups = group_of(encounters, by, settings.fairness.age_bands)
        rows += [
            [by, name, _share((groups == name).sum(), size)] for name in in_order(groups, settings.fairness.age_bands)
        ]
    yield Table(["", "", ""], rows, "Groups", words=2)
    present = [label for label in labels if weak or has_label(encounters, label)]
    if missing := [label for label in labels if label not in present]:
        yield f"No labels for {', '.join(missing)}. The rules need none; `smartai sample` helps to make some."
    if present:
        truth = read_labels(encounters, present, weak)
        cases, unknown = (truth == 1).sum(axis=0), np.isnan(truth).sum(axis=0)
        rows = [
            [label, _share(c, size - u), _share(u, size)] for label, c, u in zip(present, cases, unknown, strict=True)
        ]
        yield Table(["Label", "Cases", "Unknown"], rows, "Labels")
        if not np.isnat(months).all():
            yield _prevalence_table(truth, present, months)
        few = [label for label, count in zip(present, cases, strict=True) if count < _FEWEST_TO_CALIBRATE]
        yield from (
            f"{label} has under {_FEWEST_TO_CALIBRATE} cases, too few to train on and calibrate." for label in few
        )
