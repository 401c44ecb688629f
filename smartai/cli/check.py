from smartai.cli import options


def run(
    notes: options.NotesArgument,
    encounters: options.Encounters = None,
    task: options.Task = None,
    labels: options.Labels = None,
    weak_labels: options.WeakLabels = None,
    vocab: options.Vocab = None,
    window_hours: options.WindowHours = None,
    timezone: options.Timezone = None,
    workers: options.Workers = None,
    config: options.Config = None,
) -> None:
    """Describe the data and its problems, before any training."""
    from smartai.cli.terminal import print_table
    from smartai.cohort.loading import read_cohort
    from smartai.cohort.tables import column_key
    from smartai.concept_extraction.extractor import Extractor
    from smartai.reports.data_check import counts_table, coverage_table, encounter_tables
    from smartai.tasks import task_named

    settings = options.settings_of(locals())
    chosen = task_named(settings.task)
    names = list(map(column_key, settings.labels)) or list(chosen.labels)
    every_version = read_cohort(
        notes,
        settings.encounters,
        settings,
        (settings.window_hours or chosen.window_hours),
        note_labels=chosen.note_labels(names),
        every_version=True,
        text=True,
    )
    cohort = every_version.latest_versions()
    print_table(counts_table(cohort, every_version))
    for remark in cohort.remarks:
        print(remark, end="\n\n")
    if not cohort.holds_concepts:
        print_table(coverage_table(cohort, Extractor.from_settings(settings), settings))
    for block in encounter_tables(cohort, names, cohort.months(settings), settings):
        print(block, end="\n\n") if isinstance(block, str) else print_table(block)
