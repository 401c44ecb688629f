"""The worklist and the monitoring page. They have no scripts, and load nothing."""

import time
from typing import Any

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from smartai.reports.number_format import NumberFormat, p_value
from smartai.reports.page import Page, Section, Table, title_of
from smartai.schema import SYNTHETIC_NOTICE
from smartai.service import alerts
from smartai.service.access import Session
from smartai.service.core import Service
from smartai.service.drift import FEWEST_FOR_DRIFT
from smartai.service.evidence import excerpts
from smartai.service.monitoring import RECENT_DAYS, State, running_ppv

_PATIENTS_A_PAGE = 20
_loaders = ChoiceLoader([PackageLoader("smartai.service"), PackageLoader("smartai.reports")])
_templates = Environment(loader=_loaders, autoescape=True, undefined=StrictUndefined)
_templates.filters |= {"title": title_of, "kind": lambda block: type(block).__name__}


def _elapsed(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.0f} h"
    )


def _notices(service: Service) -> list[str]:
    return [
        *[SYNTHETIC_NOTICE] * service.model.synthetic,
        *["Silent: patients are scored, and no card is shown in the record system."]
        * (not service.settings.service.alerts),
        *[f"Scoring is held up by {service.failure}."] * bool(service.failure),
    ]


def _render(template: str, page: Page, session: Session | None, **values: Any) -> str:
    return _templates.get_template(template).render(page=page, session=session, **values)


def sign_in_page(notice: str = "") -> str:
    return _render(
        "sign_in.html",
        Page("Sign in", "For named users of the addiction service.", [], [notice] if notice else []),
        None,
    )


def worklist_page(service: Service, session: Session, number: int) -> str:
    by_encounter: dict[str, list[Any]] = {}
    for alert in service.store.rows(alerts.waiting(*alerts.WAITING)):
        by_encounter.setdefault(alert.encounter_id, []).append(alert)
    pages = max(1, -(-len(by_encounter) // _PATIENTS_A_PAGE))
    number = min(max(number, 1), pages)
    rows = [
        service.store.encounter(name)
        for name in list(by_encounter)[(number - 1) * _PATIENTS_A_PAGE :][:_PATIENTS_A_PAGE]
    ]
    rows = [row for row in rows if row.id in by_encounter]
    service.store.record_access(session.user, "saw the worklist", rows)
    patients, risks = [], service.model.score_type == "calibrated"
    for row in rows:
        evidence = service.evidence(row)
        found = [
            (
                alert,
                f"{alert.score:.0%}" if risks else f"score {alert.score:.3g}",
                _elapsed(time.time() - alert.raised),
                excerpts(evidence, alert.label),
            )
            for alert in by_encounter[row.id]
        ]
        patients.append((row, found))
    tiles = [("Patients waiting", f"{len(by_encounter):,}", "still in hospital")]
    tiles += [
        (
            f"Running PPV, {title_of(label).lower()}",
            f"{ppv.value:.0%}",
            f"{ppv.numerator:,} of {ppv.denominator:,}; {ppv.low:.0%} to {ppv.high:.0%}",
        )
        for label, ppv in sorted(running_ppv(service.store).items())
    ]
    page = Page(
        "Worklist",
        "Patients who may need help, highest score first.",
        [],
        _notices(service),
        tiles,
        service.model.sentence,
    )
    return _render(
        "worklist.html",
        page,
        session,
        patients=patients,
        number=number,
        pages=pages,
        refresh=10 if service.model.synthetic or not patients else 60,
    )


def monitoring_page(service: Service, state: State, session: Session | None) -> str:
    numbers, notices = NumberFormat(), _notices(service)
    if state.silence > 60 * service.settings.service.silence_minutes:
        notices.append(f"No message has arrived for {_elapsed(state.silence)}. Check the feed.")
    tiles = [("Feed silent for", _elapsed(state.silence), "")]
    tiles += [(title_of(name), f"{count:,}", "") for name, count in state.counts.items()]
    rates = [
        [
            title_of(label),
            numbers.rate_and_counts(found.rate, 3),
            "no reference" if np.isnan(found.expected) else f"{found.expected:.3f}",
            "not estimable" if np.isnan(found.drift) else f"{found.drift:.2f}",
            p_value(found.drift_p),
        ]
        for label, found in state.labels.items()
    ]
    method = (
        f"Drift is the Kolmogorov-Smirnov distance from the scores of the cohort that the model was calibrated on. "
        f"It needs {FEWEST_FOR_DRIFT} encounters whose window has closed."
    )
    groups = [
        [
            title_of(group[0]),
            group[1],
            *(numbers.rate_and_counts(found.groups[group], 3) for found in state.labels.values()),
        ]
        for group in next(iter(state.labels.values())).groups
    ]
    sections = [
        Section("Alert rate and drift", [Table(["Label", "Flagged", "In validation", "Drift", "p"], rates), method]),
        Section("Alert rate by subgroup", [Table(["By", "Group", *map(title_of, state.labels)], groups, words=2)]),
    ]
    if state.problems:
        sections.append(
            Section(
                "Held encounters", [Table(["Why", "Encounters"], [[k, f"{v:,}"] for k, v in state.problems.items()])]
            )
        )
    return _render(
        "service.html",
        Page("Monitoring", f"The last {RECENT_DAYS} days.", sections, notices, tiles, service.model.sentence),
        session,
    )
