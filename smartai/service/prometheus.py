"""The monitoring figures as Prometheus metrics."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily

from smartai.service.monitoring import Snapshot


def _gauge_by_label(name: str, meaning: str, values: dict[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, meaning, labels=["label"])
    for label, value in values.items():
        gauge.add_metric([label], value)
    return gauge


@dataclass(frozen=True)
class SnapshotCollector:
    snapshot: Snapshot

    def collect(self) -> Iterator[GaugeMetricFamily]:
        snapshot = self.snapshot
        yield GaugeMetricFamily(
            "smartai_feed_silence_seconds", "Since the last message was stored", snapshot.silence_seconds
        )
        for name, count in snapshot.counts.items():
            yield GaugeMetricFamily(f"smartai_{name}", f"Count of {name.replace('_', ' ')}", count)
        yield _gauge_by_label(
            "smartai_alert_rate",
            "Share of recent encounters flagged",
            {label: statistics.alert_rate.value for label, statistics in snapshot.labels.items()},
        )
        yield _gauge_by_label(
            "smartai_validation_alert_rate",
            "The same in validation",
            {label: statistics.validation_alert_rate for label, statistics in snapshot.labels.items()},
        )
        yield _gauge_by_label(
            "smartai_score_drift",
            "Kolmogorov-Smirnov distance from validation",
            {label: statistics.drift.distance for label, statistics in snapshot.labels.items()},
        )
        yield _gauge_by_label(
            "smartai_worklist_ppv",
            "Share of answers that confirmed",
            {label: ppv.value for label, ppv in snapshot.ppv.items()},
        )
        gauge = GaugeMetricFamily("smartai_subgroup_alert_rate", "By subgroup", labels=["label", "group_by", "group"])
        for label, statistics in snapshot.labels.items():
            for subgroup, rate in statistics.subgroup_alert_rates.items():
                gauge.add_metric([label, subgroup.by, subgroup.name], rate.value)
        yield gauge
