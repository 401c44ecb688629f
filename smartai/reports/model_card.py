"""A model card under the headings of the TRIPOD+AI checklist."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from smartai.bundle import Bundle
from smartai.reports.number_format import NumberFormat
from smartai.reports.page import Section, Table, title_of


def model_card(bundle: Bundle, numbers: NumberFormat) -> Section:
    # This makes plain text, which the page then escapes.
    environment = Environment(loader=PackageLoader("smartai.reports"), undefined=StrictUndefined)
    environment.filters |= {"count": numbers.count, "title": title_of}
    facts = bundle.card.training
    plan = {name: value for name, value in facts["plan"].items() if name != "shape"} | facts["plan"].get("shape", {})
    text = environment.get_template("model_card.txt").render(
        card=bundle.card,
        manifest=bundle.manifest,
        calibration=bundle.calibration,
        facts=facts,
        settings=facts["settings"],
        plan=plan,
    )
    rows = [[" ".join(cell.split()) for cell in paragraph.split("\n", 1)] for paragraph in text.split("\n\n")]
    introduction = "Laid out under the headings of TRIPOD+AI. The results are the sections above."
    return Section("Model card", [introduction, Table(["", ""], rows, words=2)])
