"""Threshold policies as users write them."""

from collections.abc import Iterable, Mapping

from smartai.api.options import as_list
from smartai.support.data_files import JsonObject

# "f1", "sensitivity=0.9" or a number; the same after "opioid:"; a list of those; or a dict of them by label.
Thresholds = str | float | Iterable[str] | Mapping[str, str | float]


def _policy(written: str | float) -> JsonObject:
    name, _, value = str(written).partition("=")
    if not isinstance(written, str) or name.replace(".", "", 1).isdigit():
        return {"policy": "fixed", "value": name}
    return {"policy": name, "value": value or None}


def policy_settings(thresholds: Thresholds | None) -> JsonObject:
    """As the keys `threshold` and `labels` of the `[calibration]` table."""
    if thresholds is None:
        return {}
    if isinstance(thresholds, Mapping):
        return {"labels": {label: _policy(written) for label, written in thresholds.items()}}
    if not isinstance(thresholds, Iterable):
        return {"threshold": _policy(thresholds)}
    settings: JsonObject = {}
    by_label: JsonObject = {}
    for text in as_list(thresholds):
        label, _, written = str(text).rpartition(":")
        if label:
            by_label[label] = _policy(written)
        else:
            settings["threshold"] = _policy(written)
    return settings | {"labels": by_label}
