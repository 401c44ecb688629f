import re
from typing import Annotated

import typer

from smartai.cli import options
from smartai.errors import InputError
from smartai.support.digests import value_digest

DEFAULT_SAMPLE = 200


def _file_name(encounter: str) -> str:
    """An id may hold any character. One that had to be changed gets a hash, so that no two share a file."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", encounter)[:80]
    return plain if plain == encounter else f"{plain}-{value_digest(encounter)[:8]}"


def run(
    model: options.Model = None,
    encounter: Annotated[str | None, typer.Option(metavar="ID", help="Explain this encounter.")] = None,
    n: Annotated[
        int | None, typer.Option("--n", min=2, help=f"Or a sample of this many. Default: {DEFAULT_SAMPLE}.")
    ] = None,
    notes: options.Notes = None,
    encounters: options.Encounters = None,
    samples: Annotated[int, typer.Option(min=100, max=100_000, help="Masks for each encounter.")] = 5000,
    seed: options.Seed = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    out: options.OutFolder = None,
    config: options.Config = None,
) -> None:
    """Show which concepts move the scores (LIME). It takes one encounter, or a sample."""
    from smartai.cli.cohorts import is_new_data
    from smartai.cli.terminal import print_table
    from smartai.explain import Explainer
    from smartai.reports.explanations import NO_CONCEPTS, decision_table, encounter_sections, sample_section
    from smartai.reports.number_format import NumberFormat
    from smartai.reports.page import Page, Table
    from smartai.schema import SYNTHETIC_NOTICE
    from smartai.screening import Screener
    from smartai.support.table_files import write_table
    from smartai.validation.overlap import with_identities
    from smartai.validation.runs import Run

    if encounter is not None and n:
        raise InputError("Give --encounter or --n, not both.")
    settings = options.settings_of(locals())
    trained = Run.named_or_newest(model, settings)
    new_data = is_new_data(settings, notes, encounters)
    settings = settings if new_data else trained.source_settings(settings)
    screener = Screener.load(trained.bundle, settings)
    cohort, explainer = screener.read(settings.notes, settings.encounters), Explainer(screener, samples, seed or 0)
    notices = [SYNTHETIC_NOTICE] * trained.card.synthetic
    if encounter is None:
        if not new_data:
            seen = trained.overlap(with_identities(cohort))
            cohort = cohort.take((seen.splits == "validation").nonzero()[0])
            if not len(cohort.encounters):
                raise InputError(f"{settings.notes}: has none of the run's validation cohort. Name it with --notes.")
        sample = explainer.sample(cohort, n or DEFAULT_SAMPLE)
        name, weights = "sample", sample.top()
        page = Page(
            "Explanation",
            trained.name,
            [sample_section(sample, NumberFormat())],
            notices,
            describes=screener.description,
        )
        weights = weights.merge(sample.fit, on="label")
    else:
        one = explainer.encounter(cohort, encounter)
        name, weights = f"encounter-{_file_name(encounter)}", one.weights()
        print_table(decision_table(one))
        page = Page(
            f"Encounter {encounter}",
            trained.name,
            encounter_sections(one),
            [*notices, "This page holds note text."],
            describes=screener.description,
        )
    rows = [
        [row.label, row.name, f"{row.weight:+.3f}"]
        for row in weights.groupby("label", sort=False).head(10).itertuples()
    ]
    print_table(Table(["Label", "Concept", "Weight"], rows, words=2)) if rows else print(NO_CONCEPTS)
    folder = out or trained.folder / "explanation"
    print(page.write(folder / f"{name}.html"))
    write_table(folder / f"{name}.csv", [weights])
    print(folder / f"{name}.csv")
