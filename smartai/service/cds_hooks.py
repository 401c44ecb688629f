"""CDS Hooks 2.0: discovery, `patient-view` cards, and feedback."""

import re
import uuid
from typing import NamedTuple

from fastapi import HTTPException
from pydantic import JsonValue

from smartai.cohort.sources.fhir import text_at, values
from smartai.errors import InputError
from smartai.reports.page import title_of
from smartai.service import alerts
from smartai.service.alerts import AlertState
from smartai.service.core import Service
from smartai.service.evidence import Excerpt, Span, excerpts
from smartai.service.intake import visit_number
from smartai.service.rows import FHIR_ID, Alert, Encounter
from smartai.service.scoring import ModelInfo
from smartai.support.data_files import JsonObject
from smartai.tasks import task_named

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
_STATE_OF_OUTCOME = {"accepted": AlertState.ACCEPTED, "overridden": AlertState.OVERRIDDEN}
_OVERRIDE_REASONS = {
    "not-applicable": "Does not apply to this patient",
    "addressed": "Already addressed",
    "declined": "Patient declined",
}
# A card's summary must be under 140 characters.
_LONGEST_LABEL = 60
_LONGEST_USER_ID = 200
_ASCII_PUNCTUATION = re.compile(r"([!-/:-@\[-`{-~])")


class _Context(NamedTuple):
    """Who has opened which chart, in the record system's own FHIR ids."""

    user_id: str
    patient_id: str
    encounter_id: str


def _context_of(request: JsonObject) -> _Context:
    context = request.get("context")
    if request.get("hook") != "patient-view" or not isinstance(context, dict) or not text_at(context, "patientId"):
        raise InputError("Send a patient-view hook with context.patientId.")
    return _Context(
        user_id=text_at(context, "userId")[:_LONGEST_USER_ID],
        patient_id=str(context["patientId"]),
        encounter_id=text_at(context, "encounterId"),
    )


def _prefetched_encounter(request: JsonObject, context: _Context) -> JsonValue:
    prefetch = request.get("prefetch")
    was_prefetched = isinstance(prefetch, dict) and "encounter" in prefetch
    if context.encounter_id and not was_prefetched:
        raise HTTPException(412, "Prefetch the Encounter, as discovery asks.")
    resource: JsonValue = next(iter(values(prefetch, "encounter")), None)
    # The reference is `Patient/7` or a URL that ends so, perhaps with `/_history/2` after it.
    reference = text_at(resource, "subject.reference").partition("/_history")[0]
    subject_id = reference.split("/")[-1]
    if subject_id and subject_id != context.patient_id:
        raise InputError("The prefetched Encounter is another patient's.")
    return resource


def _find_encounter(service: Service, resource: JsonValue) -> Encounter | None:
    number = visit_number(resource, service.settings.identifier_system)
    if number:
        return service.current(number)
    # A FHIR id finds only an encounter that came in under it.
    fhir_id = text_at(resource, "id")
    encounter = service.current(fhir_id)
    if encounter and encounter.facts.get(FHIR_ID) == fhir_id:
        return encounter
    return None


def _escaped(text: str) -> str:
    """Every mark is escaped, so that a note cannot become a link, an image or HTML."""
    one_line = re.sub(r"\s+", " ", text)
    return _ASCII_PUNCTUATION.sub(r"\\\1", one_line)


def _quotation(excerpt: Excerpt) -> str:
    return f"> {_escaped(excerpt.before).lstrip()}**{_escaped(excerpt.words)}**{_escaped(excerpt.after)}"


def _suggestion(alert: Alert, order: str, context: _Context) -> JsonObject:
    resource: JsonObject = {
        "resourceType": "ServiceRequest",
        "status": "draft",
        "intent": "proposal",
        "code": {"text": order},
        "subject": {"reference": f"Patient/{context.patient_id}"},
    }
    if context.encounter_id:
        resource["encounter"] = {"reference": f"Encounter/{context.encounter_id}"}
    return {
        "label": order,
        "uuid": str(uuid.uuid5(uuid.UUID(alert.id), order)),
        "actions": [{"type": "create", "description": order, "resource": resource}],
    }


def _card(model: ModelInfo, alert: Alert, evidence: list[Span], context: _Context) -> JsonObject:
    wording = task_named(model.task).card
    summary = wording.summary.format(label=title_of(alert.label)[:_LONGEST_LABEL])
    paragraphs = [_quotation(excerpt) for excerpt in excerpts(evidence, alert.label)]
    if wording.caveat:
        risk = f"Estimated risk {alert.score:.0%}. " if model.scores_are_risks else ""
        paragraphs.append(risk + wording.caveat)
    card: JsonObject = {
        "uuid": alert.id,
        "summary": f"DEMO: {summary}" if model.synthetic else summary,
        "detail": "\n\n".join(paragraphs) if paragraphs else summary,
        "indicator": "warning",
        "source": {"label": "smartai"},
        "overrideReasons": [
            {"code": code, "system": "urn:smartai:override", "display": text}
            for code, text in _OVERRIDE_REASONS.items()
        ],
    }
    orders = wording.orders_for.get(alert.label, wording.orders)
    if orders:
        card["suggestions"] = [_suggestion(alert, order, context) for order in orders]
        card["selectionBehavior"] = "any"
    return card


def cards(service: Service, request: JsonObject, caller: str) -> list[JsonObject]:
    """Answer a `patient-view` hook with a card for each of the encounter's open alerts."""
    context = _context_of(request)
    if not service.settings.alerts:
        return []
    encounter = _find_encounter(service, _prefetched_encounter(request, context))
    if not encounter:
        return []
    with service.store.reading() as connection:
        open_alerts = alerts.with_cards(connection, encounter.id)
    if not open_alerts:
        return []
    service.store.record_access(f"{context.user_id!r} through {caller}", "saw a card", [encounter])
    evidence = service.evidence(encounter)
    return [_card(service.model, alert, evidence, context) for alert in open_alerts]


def feedback(service: Service, request: JsonObject, caller: str) -> None:
    """Record what was done with cards. If any item is faulty, none is recorded."""
    items = values(request, "feedback")
    if not items or not all(text_at(item, "card") and text_at(item, "outcome") in _STATE_OF_OUTCOME for item in items):
        raise InputError("Send `feedback`, each item with a `card` and an `outcome` of accepted or overridden.")
    for item in items:
        service.answer(text_at(item, "card"), _STATE_OF_OUTCOME[text_at(item, "outcome")], caller)
