"""The section on how a live service's alerts come and go."""

from smartai.reports.lookups import is_replayed, overall
from smartai.reports.number_format import NumberFormat, written
from smartai.reports.page import Section, Table, title_of
from smartai.validation.evaluation import Metrics
from smartai.validation.replay import LIVE
from smartai.validation.scored import Scored


def _hours_to_alert(metrics: Metrics, label: str, numbers: NumberFormat) -> str:
    """Write the median, with the quartiles in place of an interval."""
    median = overall(metrics, label, f"{LIVE}hours_to_alert_median")
    with_quartiles = median._replace(
        low=overall(metrics, label, f"{LIVE}hours_to_alert_q1").value,
        high=overall(metrics, label, f"{LIVE}hours_to_alert_q3").value,
    )
    return written(numbers.statistic(with_quartiles, rests_on=median.denominator), digits=1)


def replay_section(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Section]:
    if not is_replayed(metrics):
        return []
    rows = [
        [
            title_of(label),
            numbers.rate(overall(metrics, label, f"{LIVE}ever_alerted"), digits=3),
            numbers.share_of_alerts(overall(metrics, label, f"{LIVE}withdrawn")),
            _hours_to_alert(metrics, label, numbers),
        ]
        for label in scored.outcomes()
    ]
    titles = ["Label", "Ever alerted", "Alerts gone by the cut-off", "Hours to first alert (quartiles)"]
    text = (
        "A live service rescores an encounter at each note, so it can raise an alert that a later note takes back. "
        "Here each encounter's notes are replayed in the order filed. The live figures above count every such alert."
    )
    return [Section("Live replay", [text, Table(titles, rows)])]
