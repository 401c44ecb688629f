"""Finding a method by the name that `--arch` gives it."""

from functools import cache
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


@cache
def _methods_by_name() -> dict[str, MethodSpec]:
    methods: dict[str, MethodSpec] = {}
    for family in FAMILIES:
        for method in import_module(f"smartai.models.{family}.spec").SPECS:
            if method.name in methods:
                raise InputError(f"smartai/models/{family}/spec.py: the name '{method.name}' is taken. Choose another.")
            methods[method.name] = method
    return methods


def all_methods() -> list[MethodSpec]:
    return list(_methods_by_name().values())


def method_named(name: str) -> MethodSpec:
    methods = _methods_by_name()
    if name not in methods:
        raise InputError(f"Unknown arch {quoted(name)}. {suggestion(name, methods)}")
    return methods[name]
