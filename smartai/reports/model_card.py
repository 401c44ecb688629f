"""A model card under the headings of the TRIPOD+AI checklist."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from smartai.bundle import Bundle
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import Folded, Page, Section, Table, title_of
from smartai.schema import SYNTHETIC_NOTICE


def _card_table(bundle: Bundle, numbers: NumberFormat) -> Table:
    # This makes plain text, which the page then escapes.
    environment = Environment(loader=PackageLoader("smartai.reports"), undefined=StrictUndefined)
    environment.filters |= {"count": numbers.count, "title": title_of}
    facts = bundle.card.training
    plan = dict(facts.plan)
    shape = plan.pop("shape", None)
    if isinstance(shape, dict):
        plan |= shape
    text = environment.get_template("model_card.txt").render(
        card=bundle.card,
        manifest=bundle.manifest,
        calibration=bundle.calibration,
        facts=facts,
        settings=facts.settings,
        plan=plan,
    )
    rows = [[" ".join(cell.split()) for cell in paragraph.split("\n", 1)] for paragraph in text.split("\n\n")]
    return Table(["", ""], rows, words=2)


def model_card(bundle: Bundle, numbers: NumberFormat) -> Section:
    introduction = "Laid out under the headings of TRIPOD+AI. The results are the sections above."
    return Section("Model card", [introduction, _card_table(bundle, numbers)])


def model_card_page(name: str, bundle: Bundle) -> Page:
    """What a notebook shows for a run."""
    card = bundle.card
    notices = [SYNTHETIC_NOTICE] if card.synthetic else []
    sections = [Section("Model card", [Folded("How it was made", [_card_table(bundle, NumberFormat())])])]
    subtitle = f"For the task {card.task}: {', '.join(card.labels)}"
    return Page(f"Run {name}", subtitle, sections, notices, describes=bundle.description)
