"""Finding a method by the name that `--arch` gives it."""

from collections.abc import Iterator
from importlib import import_module

from smartai.errors import InputError, quoted, suggestion
from smartai.models.spec import MethodSpec

# Each is a folder beside this file, whose `spec.py` lists its methods in `SPECS`.
FAMILIES = [
    "networks",
    "classical",
    "passages",
    "prompted",
]


def all_methods() -> Iterator[MethodSpec]:
    for family in FAMILIES:
        yield from import_module(f"smartai.models.{family}.spec").SPECS


def method_named(name: str) -> MethodSpec:
    for method in all_methods():
        if method.name == name:
            return method
    names = [method.name for method in all_methods()]
    raise InputError(f"Unknown arch {quoted(name)}. {suggestion(name, names)}")
