"""Kinds of value that several settings share."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field, ValidationInfo

from smartai.support.data_files import Strict

Part = TypeVar("Part", bound=Strict)


def beside_its_file(path: Path, info: ValidationInfo) -> Path:
    """A path in a settings file is relative to that file."""
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


Location = Annotated[Path, AfterValidator(beside_its_file)]
Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


def part_of(whole: Strict, part: type[Part]) -> Part:
    """The fields of `part` out of a larger table. It still knows which of them the user set."""
    given = whole.model_fields_set & part.model_fields.keys()
    return part.model_construct(given, **{name: getattr(whole, name) for name in part.model_fields})
