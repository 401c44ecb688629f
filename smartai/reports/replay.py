"""The section on what a live service would have done."""

from smartai.reports.page import Numbers, Section, Table, title_of
from smartai.reports.performance import overall
from smartai.validation.evaluation import ALL, Metrics
from smartai.validation.replay import MOST_ENCOUNTERS
from smartai.validation.scored import Scored


def replay_section(scored: Scored, metrics: Metrics, numbers: Numbers) -> list[Section]:
    rows = []
    for label in (label for label in scored.outcomes() if (label, ALL, ALL, "replay_ever_alerted") in metrics):
        shares = [
            overall(metrics, label, f"replay_{name}") for name in ("ever_alerted", "withdrawn", "sensitivity", "ppv")
        ]
        median, low, high = (
            overall(metrics, label, f"replay_hours_to_alert_{name}") for name in ("median", "q1", "q3")
        )
        hours = numbers.estimate(median._replace(low=low.value, high=high.value), 1)
        rows.append([title_of(label), numbers.estimate(shares[0], 3), *map(numbers.estimate, shares[1:]), hours])
    names = [
        "Label",
        "Ever alerted",
        "Alerts gone by the cut-off",
        "Sensitivity",
        "PPV",
        "Hours to first alert (quartiles)",
    ]
    text = (
        "A live service rescores an encounter at each note, so it alerts more patients than one score at the cut-off "
        f"does. Here the notes of up to {MOST_ENCOUNTERS:,} random encounters are replayed in the order filed."
    )
    return [Section("Live replay", [text, Table(names, rows)])] if rows else []
