"""A model card under the headings of the TRIPOD+AI checklist."""

from smartai.bundle import Bundle
from smartai.reports.page import Numbers, Section, Table, title_of

_FOR_THE_SITE = "For the site to complete."
_FEATURES = {"cuis": "concepts with their assertion", "words": "words", "cuis+words": "concepts and words"}


def _calibration(bundle: Bundle) -> str:
    if bundle.calibration is None:
        return "None yet. Thresholds are Youden's J on the selection split."
    parts = []
    for label, decision in bundle.calibration.decisions.items():
        policy = bundle.calibration.facts["policies"][label]
        threshold = " ".join(str(part) for part in policy.values() if part is not None)
        parts.append(
            f"{title_of(label)}: {decision.calibrator.method if decision.calibrator else 'none'}, threshold policy {threshold}."
        )
    return " ".join(parts)


def model_card(bundle: Bundle, numbers: Numbers) -> Section:
    card, manifest, calibration = bundle.card, bundle.manifest, bundle.calibration
    facts, settings = card.training, card.training["settings"]
    sizes = ", ".join(f"{numbers.count(count)} for {split}" for split, count in facts["encounters"].items())
    cases = ", ".join(f"{title_of(label).lower()} {numbers.count(count)}" for label, count in facts["cases"].items())
    date = settings["validate_from"]
    window = f"Notes filed up to {card.window_hours:g} hours after admission" if facts["timed"] else "All notes"
    plan = facts.get("plan", {})
    shape = ", ".join(f"{name} {value}" for name, value in plan.get("shape", {}).items() if value and name != "arch")
    training = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in plan.items() if name != "shape")
    auxiliary = " Auxiliary heads learnt ICD groups from this project's own list; codes are never inputs." * bool(
        settings["aux"]
    )
    rows = [
        ["Introduction"],
        ["Objective", f"To flag encounters for a confirmatory screen for: {', '.join(map(title_of, card.labels)).lower()}."],
        ["Intended use", "By a hospital's care or addiction service. Not for diagnosis, nor for any decision against a patient."],
        ["Methods"],
        ["Data", "Synthetic notes." if card.synthetic else "The site's own notes. Setting, dates and eligibility: for the site to complete."],
        ["Outcome", "Weak labels from ICD codes, which miss uncoded use." if card.weak_labels else "Labels or screening results given by the site."],
        ["Predictors", f"{window}, as {facts['tokens']:,} {_FEATURES.get(settings['features'], settings['features'])}. Demographics are not inputs."],
        ["Data preparation", f"Screening scores were masked in {numbers.count(facts['leaking_notes'])} notes; {numbers.count(facts['truncated'])} encounters were cut short."],
        ["Sample size", f"Encounters: {sizes}. Training cases: {cases}."],
        ["Missing data", "A blank label is unknown, and is left out of the loss and of its label's figures. An encounter with no text is not scored."],
        ["Split", f"Admissions from {date} validate; earlier ones are split 90/10 by patient." if date else "70/10/20 at random, by patient."],
        ["Model", f"{card.arch}" + (f", with {facts['parameters']:,} parameters ({shape.replace('_', ' ')})." if shape else ".") + auxiliary],
        ["Training", ("Fine-tuned from an earlier model. " * facts["fine_tuned"]) + (f"Adam; {training}. Epoch {facts['best_epoch']} had the best macro AUPRC." if plan else "Default settings of the method.")],
        ["Tuning", f"The best of {len(facts['trials'])} trials on the selection split." if "trials" in facts else "None."],
        ["Class imbalance", "No resampling and no reweighting."],
        ["Model updating", _calibration(bundle)],
        ["Fairness", "Error rates are audited by subgroup. " + (f"Decisions differ by {title_of(calibration.by).lower()}." if calibration and calibration.by else "Every group has the same threshold.")],
        ["Model output", "A score and a flag for each label. The flag is set when the score reaches the threshold."],
        ["Ethical approval", _FOR_THE_SITE],
        ["Open science"],
        ["Software", f"smartai {facts['smartai']}. Trained {card.created[:10]}. Weights {manifest.weights_digest[:12]}, extractor {manifest.extractor_fingerprint[:12]}."],
        ["Sharing", "The bundle holds no patient's data. " + ("It holds UMLS content, so share it only with licensees." if manifest.holds_umls_content else "It holds no licensed vocabulary.")],
        ["Funding, conflicts, protocol, patient involvement", _FOR_THE_SITE],
        ["Discussion"],
        ["Limitations", "The model finds what clinicians wrote down, and inherits whom they ask and how they write. Validate and recalibrate it at each new site, and again as drug supply and documentation change."],
    ]  # fmt: skip
    return Section(
        "Model card",
        [
            "Laid out under the headings of TRIPOD+AI. The results are the sections above.",
            Table(["", ""], rows, words=2),
        ],
    )
