"""The section on how a live service's alerts come and go."""

from smartai.metrics.estimate import Estimate
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import Section, Table, title_of
from smartai.reports.performance import is_replayed, overall
from smartai.validation.evaluation import Metrics
from smartai.validation.replay import LIVE
from smartai.validation.scored import Scored


def _withdrawn(share: Estimate, numbers: NumberFormat) -> str:
    """Where counts are rounded, the share would round the alerts a second way, and the two would narrow each other."""
    return numbers.rate(share) if numbers.exact or share.rows is None else numbers.count(share.rows.events)


def replay_section(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Section]:
    if not is_replayed(metrics):
        return []
    rows = []
    for label in scored.outcomes():
        median, first, third = (
            overall(metrics, label, f"{LIVE}hours_to_alert_{name}") for name in ("median", "q1", "q3")
        )
        rows.append(
            [
                title_of(label),
                numbers.rate(overall(metrics, label, f"{LIVE}ever_alerted"), 3),
                _withdrawn(overall(metrics, label, f"{LIVE}withdrawn"), numbers),
                numbers.statistic(median._replace(low=first.value, high=third.value), 1, median.denominator),
            ]
        )
    names = ["Label", "Ever alerted", "Alerts gone by the cut-off", "Hours to first alert (quartiles)"]
    text = (
        "A live service rescores an encounter at each note, so it can raise an alert that a later note takes back. "
        "Here each encounter's notes are replayed in the order filed. The live figures above count every such alert."
    )
    return [Section("Live replay", [text, Table(names, rows)])]
