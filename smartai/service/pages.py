"""The worklist and the monitoring page. They have no scripts, and load nothing."""

import math
import time
from typing import NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from smartai.reports.number_format import NumberFormat, p_value
from smartai.reports.page import Page, Section, Table, Tile, title_of
from smartai.schema import SYNTHETIC_NOTICE
from smartai.service import alerts
from smartai.service.access import Session
from smartai.service.core import Service
from smartai.service.drift import FEWEST_FOR_DRIFT
from smartai.service.evidence import Excerpt, excerpts
from smartai.service.monitoring import RECENT_DAYS, Snapshot, running_ppv
from smartai.service.rows import Alert, Encounter

_PATIENTS_A_PAGE = 20
_REFRESH_SECONDS = 60
# For the demo, and for a list that is still empty.
_QUICK_REFRESH_SECONDS = 10
_DECIMALS = 3

_loaders = ChoiceLoader([PackageLoader("smartai.service"), PackageLoader("smartai.reports")])
_templates = Environment(loader=_loaders, autoescape=True, undefined=StrictUndefined)
_templates.filters |= {"title": title_of, "kind": lambda block: type(block).__name__}


class _ListedAlert(NamedTuple):
    alert: Alert
    score: str
    age: str
    excerpts: list[Excerpt]


class _ListedPatient(NamedTuple):
    encounter: Encounter
    alerts: list[_ListedAlert]


def _elapsed(seconds: float) -> str:
    if seconds < 2 * 60:
        return f"{seconds:.0f} s"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h"


def _notices(service: Service) -> list[str]:
    notices = []
    if service.model.synthetic:
        notices.append(SYNTHETIC_NOTICE)
    if not service.settings.alerts:
        notices.append("Silent: patients are scored, and no card is shown in the record system.")
    if service.failure:
        notices.append(f"Scoring is held up by {service.failure}.")
    return notices


def _render(template: str, page: Page, session: Session | None, **values: object) -> str:
    return _templates.get_template(template).render(page=page, session=session, **values)


def sign_in_page(notice: str = "") -> str:
    page = Page(
        title="Sign in",
        subtitle="For named users of the addiction service.",
        sections=[],
        notices=[notice] if notice else [],
    )
    return _render("sign_in.html", page, session=None)


def _waiting_by_encounter(service: Service) -> dict[str, list[Alert]]:
    """The encounters are in the order of their highest scores."""
    waiting: dict[str, list[Alert]] = {}
    with service.store.reading() as connection:
        for alert in alerts.on_worklist(connection):
            waiting.setdefault(alert.encounter_id, []).append(alert)
    return waiting


def _encounters_on_page(service: Service, waiting: dict[str, list[Alert]], page_number: int) -> list[Encounter]:
    first = (page_number - 1) * _PATIENTS_A_PAGE
    encounters = []
    for encounter_id in list(waiting)[first : first + _PATIENTS_A_PAGE]:
        encounter = service.store.encounter(encounter_id)
        # It may have been merged since its alerts were read.
        if encounter and encounter.id in waiting:
            encounters.append(encounter)
    return encounters


def _listed_patient(service: Service, encounter: Encounter, waiting: list[Alert]) -> _ListedPatient:
    evidence = service.evidence(encounter)
    listed = [
        _ListedAlert(
            alert=alert,
            score=f"{alert.score:.0%}" if service.model.scores_are_risks else f"score {alert.score:.3g}",
            age=_elapsed(time.time() - alert.raised),
            excerpts=excerpts(evidence, alert.label),
        )
        for alert in waiting
    ]
    return _ListedPatient(encounter=encounter, alerts=listed)


def worklist_page(service: Service, session: Session, page_number: int) -> str:
    waiting = _waiting_by_encounter(service)
    page_count = max(1, math.ceil(len(waiting) / _PATIENTS_A_PAGE))
    page_number = min(max(page_number, 1), page_count)
    encounters = _encounters_on_page(service, waiting, page_number)
    service.store.record_access(session.user, "saw the worklist", encounters)
    patients = [_listed_patient(service, encounter, waiting[encounter.id]) for encounter in encounters]

    tiles = [Tile("Patients waiting", f"{len(waiting):,}", "still in hospital")]
    for label, ppv in sorted(running_ppv(service.store).items()):
        counts_and_interval = f"{ppv.numerator:,} of {ppv.denominator:,}; {ppv.low:.0%} to {ppv.high:.0%}"
        tiles.append(Tile(f"Running PPV, {title_of(label).lower()}", f"{ppv.value:.0%}", counts_and_interval))
    page = Page(
        title="Worklist",
        subtitle="Patients who may need help, highest score first.",
        sections=[],
        notices=_notices(service),
        tiles=tiles,
        describes=service.model.description,
    )
    refresh = _QUICK_REFRESH_SECONDS if service.model.synthetic or not patients else _REFRESH_SECONDS
    return _render(
        "worklist.html",
        page,
        session,
        patients=patients,
        page_number=page_number,
        page_count=page_count,
        refresh=refresh,
    )


def _drift_section(snapshot: Snapshot, numbers: NumberFormat) -> Section:
    rows = []
    for label, statistics in snapshot.labels.items():
        expected = statistics.validation_alert_rate
        drift = statistics.drift
        rows.append(
            [
                title_of(label),
                numbers.rate_and_counts(statistics.alert_rate, _DECIMALS),
                "no reference" if math.isnan(expected) else f"{expected:.{_DECIMALS}f}",
                "not estimable" if math.isnan(drift.distance) else f"{drift.distance:.2f}",
                p_value(drift.p),
            ]
        )
    method = (
        "Drift is the Kolmogorov-Smirnov distance from the scores of the cohort that the model was calibrated on. "
        f"It needs {FEWEST_FOR_DRIFT} encounters whose window has closed."
    )
    return Section("Alert rate and drift", [Table(["Label", "Flagged", "In validation", "Drift", "p"], rows), method])


def _subgroup_section(snapshot: Snapshot, numbers: NumberFormat) -> Section:
    rows = []
    for subgroup in snapshot.subgroups:
        rates = [statistics.subgroup_alert_rates[subgroup] for statistics in snapshot.labels.values()]
        cells = [numbers.rate_and_counts(rate, _DECIMALS) for rate in rates]
        rows.append([title_of(subgroup.by), subgroup.name, *cells])
    columns = ["By", "Group", *map(title_of, snapshot.labels)]
    return Section("Alert rate by subgroup", [Table(columns, rows, words=2)])


def _held_section(snapshot: Snapshot) -> Section:
    rows = [[problem, f"{count:,}"] for problem, count in snapshot.problems.items()]
    return Section("Held encounters", [Table(["Why", "Encounters"], rows)])


def monitoring_page(service: Service, snapshot: Snapshot, session: Session | None) -> str:
    silence = _elapsed(snapshot.silence_seconds)
    notices = _notices(service)
    if snapshot.silence_seconds > 60 * service.settings.silence_minutes:
        notices.append(f"No message has arrived for {silence}. Check the feed.")
    tiles = [Tile("Feed silent for", silence)]
    tiles += [Tile(title_of(name), f"{count:,}") for name, count in snapshot.counts.items()]
    numbers = NumberFormat()
    sections = [_drift_section(snapshot, numbers), _subgroup_section(snapshot, numbers)]
    if snapshot.problems:
        sections.append(_held_section(snapshot))
    page = Page(
        title="Monitoring",
        subtitle=f"The last {RECENT_DAYS} days.",
        sections=sections,
        notices=notices,
        tiles=tiles,
        describes=service.model.description,
    )
    return _render("service.html", page, session, refresh=_REFRESH_SECONDS)
