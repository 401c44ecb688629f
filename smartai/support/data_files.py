"""TOML files of settings, lexicons and rules: reading them, and wording their faults."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar, get_args

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from smartai.errors import InputError, shown, suggestion

Model = TypeVar("Model", bound=BaseModel)
# A TOML or JSON document before a model has checked it.
JsonObject = dict[str, JsonValue]


class Strict(BaseModel):
    """A table of a settings or rules file. Unknown keys are refused, and no error repeats a value."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)


def read_toml(path: Path) -> JsonObject:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8 ({error}). Correct that line.") from None


def validated(model: type[Model], values: Mapping[str, object], origin: str, folder: Path = Path()) -> Model:
    """Check `values` against a model, and word the first fault for a user. Paths are relative to `folder`."""
    try:
        return model.model_validate(values, context={"folder": folder})
    except ValidationError as error:
        faults = error.errors()
    # A misspelt key also makes the right one missing, and the misspelling is the one to name.
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    # Users count a list's items from 1.
    place = ".".join(str(part + 1) if isinstance(part, int) else shown(part) for part in fault["loc"])
    if fault["type"] == "extra_forbidden":
        raise InputError(f"{origin}: unknown setting '{place}'. {_suggest_key(model, fault['loc'])}")
    raise InputError(f"{origin}: {place}: {fault['msg'].removeprefix('Value error, ')}.")


def _inner_table(model: type[BaseModel], key: int | str) -> type[BaseModel]:
    """The model of the table, or list of tables, under a key; `model` itself where there is none."""
    if key in model.model_fields:
        annotation = model.model_fields[str(key)].annotation
        for candidate in (annotation, *get_args(annotation)):
            if isinstance(candidate, type) and issubclass(candidate, BaseModel):
                return candidate
    return model


def _suggest_key(model: type[BaseModel], place: tuple[int | str, ...]) -> str:
    *tables, key = place
    for table in tables:
        model = _inner_table(model, table)
    return suggestion(str(key), model.model_fields)
