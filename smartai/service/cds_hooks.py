"""CDS Hooks 2.0: discovery, `patient-view` cards, and feedback."""

import re
import uuid
from typing import Any

from fastapi import HTTPException

from smartai.cohort.sources.fhir import text_at, values
from smartai.errors import InputError
from smartai.reports.page import title_of
from smartai.service import alerts
from smartai.service import database as db
from smartai.service.core import Service
from smartai.service.evidence import Excerpt, excerpts
from smartai.service.intake import FHIR_ID, visit_number

SERVICE_ID = "smartai"
DISCOVERY = {
    "services": [
        {
            "hook": "patient-view",
            "id": SERVICE_ID,
            "title": "smartai substance use screen",
            "description": "Suggests a confirmatory screen when a patient's notes point to substance use.",
            "prefetch": {"encounter": "Encounter/{{context.encounterId}}"},
        }
    ]
}
_OUTCOMES = {"accepted": alerts.ACCEPTED, "overridden": alerts.OVERRIDDEN}
_REASONS = {
    "not-applicable": "Does not apply to this patient",
    "addressed": "Already addressed",
    "declined": "Patient declined",
}


def _markdown(excerpt: Excerpt) -> str:
    """Every mark is escaped, so that a note cannot become a link, an image or HTML."""
    before, words, after = (re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", re.sub(r"\s+", " ", part)) for part in excerpt)
    return f"> {before.lstrip()}**{words}**{after}"


def _suggestion(alert: Any, order: str, context: dict[str, Any]) -> dict[str, Any]:
    resource = {
        "resourceType": "ServiceRequest",
        "status": "draft",
        "intent": "proposal",
        "code": {"text": order},
        "subject": {"reference": f"Patient/{context['patientId']}"},
    }
    if encounter := text_at(context, "encounterId"):
        resource["encounter"] = {"reference": f"Encounter/{encounter}"}
    action = {"type": "create", "description": order, "resource": resource}
    return {"label": order, "uuid": str(uuid.uuid5(uuid.UUID(alert.id), order)), "actions": [action]}


def _card(service: Service, alert: Any, evidence: list[dict[str, Any]], context: dict[str, Any]) -> dict[str, Any]:
    label, card = title_of(alert.label), dict[str, Any]()
    detail = [_markdown(excerpt) for excerpt in excerpts(evidence, alert.label)]
    if service.model.task == "stigma":
        summary = "A note may use stigmatizing language. Consider person-first wording."
    else:
        summary = f"{label[:60]}: the notes suggest offering a confirmatory screen"
        orders = [
            "AUDIT questionnaire" if alert.label == "alcohol" else "DAST questionnaire",
            "Addiction medicine consult",
        ]
        card = {"suggestions": [_suggestion(alert, order, context) for order in orders], "selectionBehavior": "any"}
        risk = f"Estimated risk {alert.score:.0%}. " if service.model.score_type == "calibrated" else ""
        detail.append(f"{risk}This is a screen, not a diagnosis.")
    return card | {
        "uuid": alert.id,
        "summary": ("DEMO: " if service.model.synthetic else "") + summary,
        "detail": "\n\n".join(detail or [summary]),
        "indicator": "warning",
        "source": {"label": "smartai"},
        "overrideReasons": [
            {"code": code, "system": "urn:smartai:override", "display": text} for code, text in _REASONS.items()
        ],
    }


def cards(service: Service, request: dict[str, Any], caller: str) -> dict[str, Any]:
    context, prefetch, settings = request.get("context"), request.get("prefetch"), service.settings.service
    if request.get("hook") != "patient-view" or not isinstance(context, dict) or not text_at(context, "patientId"):
        raise InputError("Send a patient-view hook with context.patientId.")
    if not settings.alerts:
        return {"cards": []}
    if text_at(context, "encounterId") and not (isinstance(prefetch, dict) and "encounter" in prefetch):
        raise HTTPException(412, "Prefetch the Encounter, as discovery asks.")
    visit = next(iter(values(prefetch, "encounter")), None)
    subject = text_at(visit, "subject.reference").partition("/_history")[0].rpartition("/")[2]
    if subject not in ("", context["patientId"]):
        raise InputError("The prefetched Encounter is another patient's.")
    number, own = visit_number(visit, settings.identifier_system), text_at(visit, "id")
    row = service.current(number or own)
    # A FHIR id finds only an encounter that came in under it.
    if not row or not (number or row.facts.get(FHIR_ID) == own):
        return {"cards": []}
    if not (found := service.store.rows(alerts.waiting(alerts.OPEN).where(db.alerts.c.encounter_id == row.id))):
        return {"cards": []}
    service.store.record_access(f"{text_at(context, 'userId')[:200]!r} through {caller}", "saw a card", [row])
    evidence = service.evidence(row)
    return {"cards": [_card(service, alert, evidence, context) for alert in found]}


def feedback(service: Service, request: dict[str, Any], caller: str) -> None:
    items = [
        (text_at(item, "card"), _OUTCOMES.get(text_at(item, "outcome"), "")) for item in values(request, "feedback")
    ]
    if not items or not all(card and state for card, state in items):
        raise InputError("Send `feedback`, each item with a `card` and an `outcome` of accepted or overridden.")
    for card, state in items:
        service.answer(card, state, caller)
