"""TOML files of settings, lexicons and rules: reading them, and wording their faults."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from smartai.errors import InputError, suggestion

M = TypeVar("M", bound=BaseModel)


class Strict(BaseModel):
    """A table of a settings or rules file. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not valid TOML in UTF-8 ({error}). Correct that line.") from None


def validated(model: type[M], values: Mapping[str, Any], origin: str, folder: Path = Path()) -> M:
    """Check `values` against a model, and word the first fault for a user."""
    try:
        return model.model_validate(values, context={"folder": folder})
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            hint = _suggest_key(model, fault["loc"])
            raise InputError(f"{origin}: unknown setting '{place}'. {hint}") from None
        raise InputError(f"{origin}: {place}: {fault['msg'].removeprefix('Value error, ')}.") from None


def _suggest_key(model: type[BaseModel], place: tuple[int | str, ...]) -> str:
    for part in place[:-1]:
        if isinstance(part, str) and part in model.model_fields:
            annotation = model.model_fields[part].annotation
            inner = (annotation, *get_args(annotation))
            model = next((m for m in inner if isinstance(m, type) and issubclass(m, BaseModel)), model)
    return suggestion(str(place[-1]), model.model_fields)


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """`over` laid on `base`, table by table. None means not given."""
    result = dict(base)
    for key, value in over.items():
        if isinstance(value, Mapping):
            # A threshold policy is one choice: its parts must not mix with an earlier one's.
            result[key] = merged({} if "policy" in value else result.get(key, {}), value)
        elif value is not None:
            result[key] = value
    return result
