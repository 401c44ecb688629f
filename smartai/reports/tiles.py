"""The headline figures at the top of a validation page."""

from smartai.reports.lookups import has_mean_of_labels, is_replayed, overall, patients_behind
from smartai.reports.number_format import NumberFormat, Shown, written_parts
from smartai.reports.page import Tile, title_of
from smartai.validation.evaluation import MACRO, Metrics
from smartai.validation.replay import LIVE
from smartai.validation.scored import ANY, Scored

_SCOPES = {MACRO: "mean of labels", ANY: "any label"}


def _tile(name: str, label: str, shown: Shown, digits: int = 2, live: bool = False) -> Tile:
    scope = _SCOPES.get(label, title_of(label).lower())
    value, interval = written_parts(shown, digits)
    details = []
    if interval:
        details.append(interval)
    if live:
        details.append("live")
    return Tile(title=f"{name}, {scope}", value=value, detail=", ".join(details))


def _area_tiles(metrics: Metrics, label: str, rests_on: int, numbers: NumberFormat) -> list[Tile]:
    return [
        _tile("AUROC", label, numbers.statistic(overall(metrics, label, "auroc"), rests_on)),
        _tile("AUPRC", label, numbers.statistic(overall(metrics, label, "auprc"), rests_on)),
    ]


def _workload_tiles(metrics: Metrics, label: str, numbers: NumberFormat) -> list[Tile]:
    """The workload is the live service's, wherever there is a replay to show it."""
    live = is_replayed(metrics)
    prefix = LIVE if live else ""
    sensitivity = numbers.share(overall(metrics, label, f"{prefix}sensitivity"))
    ppv = numbers.share(overall(metrics, label, f"{prefix}ppv"))
    alerts = numbers.share_in_thousand(overall(metrics, label, f"{prefix}alerts_per_1000"))
    return [
        _tile("Sensitivity", label, sensitivity, live=live),
        _tile("PPV", label, ppv, live=live),
        _tile("Alerts per 1,000", label, alerts, digits=0, live=live),
    ]


def headline_tiles(scored: Scored, metrics: Metrics, numbers: NumberFormat) -> list[Tile]:
    """Speak for all labels together where that is possible, and otherwise for the one that rests on most patients."""
    switched_on = list(scored.outcomes())
    if not switched_on:
        return []

    behind = {label: patients_behind(scored, metrics, label) for label in scored.labels}
    if has_mean_of_labels(metrics):
        area_label = MACRO
        rests_on = min(behind.values())
    else:
        area_label = max(behind, key=lambda label: behind[label])
        rests_on = behind[area_label]

    if ANY in switched_on:
        workload_label = ANY
    elif area_label in switched_on:
        workload_label = area_label
    else:
        workload_label = switched_on[-1]
    return _area_tiles(metrics, area_label, rests_on, numbers) + _workload_tiles(metrics, workload_label, numbers)
