"""Writes the manual's reference pages from the code: python -m scripts.write_reference"""

import ast
import inspect
import json
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

import smartai
from smartai.api.checking import DataCheck
from smartai.api.explaining import Explanation
from smartai.api.linting import Lint
from smartai.api.options import SiteOptions
from smartai.api.results import Evaluation, Figures, Report, Result
from smartai.api.reviewing import ReviewSample
from smartai.api.training import TrainOptions
from smartai.config import Settings
from smartai.models.methods import all_methods
from smartai.models.spec import MethodSpec
from smartai.sklearn import ConceptVectorizer, ScreeningClassifier

DOCS = Path(__file__).parent.parent / "docs"
_NOTICE = "<!-- Written from the code by `make docs`. Edit the docstrings, not this page. -->"
_RESULTS = (Result, Evaluation, Report, Explanation, Figures, DataCheck, ReviewSample, Lint)
# Of classes whose other public members serve the rest of the package.
_SHOWN_MEMBERS = {
    "Screener": ["load", "from_rules", "from_llm", "screen", "evidence"],
    "Extractor": ["from_settings", "extract", "highlight"],
}
_HIDDEN_MEMBERS = {"notes_to_judge", "raw_scores"}


def _cell(text: str) -> str:
    """A line break would end the table, so paragraphs are joined."""
    return " ".join(text.split()).replace("|", "\\|")


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def _prose(docstring: str | None) -> str:
    """Each paragraph on one line, as the rest of the manual has them."""
    return "\n\n".join(" ".join(part.split()) for part in inspect.cleandoc(docstring or "").split("\n\n"))


def _own_field_docs(owner: type) -> dict[str, str]:
    """The string under each field, which Python itself does not keep."""
    (definition,) = ast.parse(inspect.getsource(owner)).body
    docs = {}
    for field, below in pairwise(definition.body):
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
            docs[field.target.id] = _prose(ast.literal_eval(below.value))
    return docs


def _field_docs(owner: type) -> dict[str, str]:
    docs = {}
    for base in owner.__mro__:
        if base.__module__.startswith("smartai."):
            docs |= _own_field_docs(base)
    return docs


def _choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _as_toml(value: object) -> str:
    if value is None or value == [] or value == {}:
        return ""
    return f"`{json.dumps(str(value) if isinstance(value, Path) else value)}`"


def _settings_sections(table: type[BaseModel], path: tuple[str, ...] = ()) -> list[str]:
    docs = _field_docs(table)
    rows = []
    for name, meaning in docs.items():
        field = table.model_fields[name]
        choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
        rows.append([f"`{name}`", _as_toml(field.default), f"{meaning} One of: {choices}." if choices else meaning])
    heading = f"## `[{'.'.join(path)}]`\n\n{_prose(table.__doc__)}" if path else "## At the top of the file"
    sections = [f"{heading}\n\n{_table(['Key', 'Default', 'Meaning'], rows)}"]
    for name, field in table.model_fields.items():
        if isinstance(field.default, BaseModel):
            sections += _settings_sections(type(field.default), (*path, name))
        elif name not in docs:
            raise ValueError(f"The setting {name} needs a docstring under it.")
    return sections


def settings_page() -> str:
    introduction = (
        "These go in `smartai.toml`, in a file given with `--config`, or in `smartai.Settings(...)`. An option on the "
        "command line overrides them. Paths are relative to the file, and an unknown key is refused. A blank default "
        "means unset or empty. [Methods](methods.md) says which `[train]` keys each method reads, and what it takes "
        "for those that are unset."
    )
    return "\n\n".join([_NOTICE, "# Settings", introduction, *_settings_sections(Settings)]) + "\n"


def _search_range(values: object) -> str:
    if isinstance(values, list):
        return ", ".join(f"{value:g}" for value in values)
    return f"{values.low:g} to {values.high:g}" + (", on a log scale" if values.log else "")


def _method_section(method: MethodSpec) -> str:
    defaults = {name: value for name, value in method.defaults().items() if name in method.options}
    for name, parameter in method.parameters.items():
        candidates = ", ".join(f"{value:g}" for value in parameter.candidates)
        chosen = f"the best of {candidates}" if len(parameter.candidates) > 1 else candidates
        defaults[name] = f"{chosen}. {parameter.meaning}"
    rows = []
    for name in defaults | method.search_space:
        key = f"parameters.{name}" if name in method.parameters else name
        searched = _search_range(method.search_space[name]) if name in method.search_space else ""
        rows.append([f"`{key}`", defaults.get(name, ""), searched])
    others = sorted(method.options - defaults.keys() - method.search_space.keys())
    text = f"## `{method.name}`\n\n{method.summary}. It reads {method.reads}."
    if rows:
        text += f"\n\n{_table(['Setting', 'Default', '`tune` searches'], rows)}"
    return f"{text}\n\nIt also takes {', '.join(f'`{name}`' for name in others)}."


def methods_page() -> str:
    introduction = (
        "Each is a value of `--arch`. [Settings](settings.md#train) has the meaning of each key, and "
        "[training](training.md#accuracy) compares the methods. Sizes such as `embedding` go under `[train.network]`. "
        "Every method takes `seed`, `folds` and `validate_from`. Where a default is the best of several, the selection "
        "split chooses for each label."
    )
    return "\n\n".join([_NOTICE, "# Methods", introduction, *map(_method_section, all_methods())]) + "\n"


def _call(name: str, function: Callable[..., object]) -> str:
    """A signature with its defaults, and without the types that would double its length."""
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return name + str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def _function_section(name: str, function: Callable[..., object]) -> str:
    return f"### `{name}`\n\n```py\n{_call(name, function)}\n```\n\n{_prose(function.__doc__)}"


def _documented_members(owner: type) -> list[str]:
    names = _SHOWN_MEMBERS.get(owner.__name__) or [name for name in vars(owner) if name not in _HIDDEN_MEMBERS]
    members = {name: getattr(owner, name) for name in names if not name.startswith("_")}
    is_code = (inspect.isroutine, inspect.isdatadescriptor)
    return [
        name
        for name, member in members.items()
        # scikit-learn adds methods of its own to its estimators.
        if any(check(member) for check in is_code) and member.__doc__ and not name.startswith("set_")
    ]


def _attribute_rows(owner: type) -> list[list[str]]:
    rows = [[f"`{name}`", meaning] for name, meaning in _own_field_docs(owner).items()]
    for name in _documented_members(owner):
        member = getattr(owner, name)
        if isinstance(member, property):
            rows.append([f"`{name}`", _prose(member.__doc__)])
    return rows


def _methods_of(owner: type) -> dict[str, Callable[..., object]]:
    return {name: getattr(owner, name) for name in _documented_members(owner) if callable(getattr(owner, name))}


def _small_class_section(owner: type, constructor: bool = False) -> str:
    rows = _attribute_rows(owner)
    rows += [[f"`{_call(name, method)}`", _prose(method.__doc__)] for name, method in _methods_of(owner).items()]
    parts = [f"### `{owner.__name__}`"]
    if constructor:
        parts.append(f"```py\n{_call(owner.__name__, owner.__init__)}\n```")
    return "\n\n".join([*parts, _prose(owner.__doc__), _table(["Member", "Gives"], rows)])


def api_page() -> str:
    functions = {name: getattr(smartai, name) for name in smartai.__all__ if name.islower()}
    site = [[f"`{name}`", meaning] for name, meaning in _own_field_docs(SiteOptions).items()]
    training = [name for name in TrainOptions.__annotations__ if name not in SiteOptions.__annotations__]
    sections = [
        _NOTICE,
        "# API reference",
        "[Python API](python-api.md) is the guide to these. A keyword does what the option of that name does.",
        "## Shared keywords",
        f"`**site` stands for these.\n\n{_table(['Keyword', 'Meaning'], site)}",
        f"`**options`, in `train` and `tune`, stands for those and for {', '.join(f'`{name}`' for name in training)}. "
        "[Settings](settings.md#train) has the meaning of each. `llm_model` is the setting `llm.model`.",
        "## Functions",
        *(_function_section(f"smartai.{name}", function) for name, function in functions.items()),
        f"## `smartai.Run`\n\n{_prose(smartai.Run.__doc__)}",
        _table(["Attribute", "Gives"], _attribute_rows(smartai.Run)),
        *(_function_section(f"Run.{name}", method) for name, method in _methods_of(smartai.Run).items()),
        "## Results\n\nEach has what `Result` has, and more.",
        *map(_small_class_section, _RESULTS),
        "## Screening and extracting many times",
        *map(_small_class_section, (smartai.Screener, smartai.Extractor)),
        "## `smartai.sklearn`",
        *(_small_class_section(estimator, constructor=True) for estimator in (ScreeningClassifier, ConceptVectorizer)),
    ]
    return "\n\n".join(sections) + "\n"


PAGES = {"settings.md": settings_page, "methods.md": methods_page, "api-reference.md": api_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        (DOCS / file_name).write_text(page(), encoding="utf-8")
