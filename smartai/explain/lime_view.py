"""The `lime` package's `Explanation`, with labels that can be named."""

from lime.explanation import DomainMapper, Explanation

from smartai.errors import InputError, quoted, suggestion


class FeatureNames(DomainMapper):  # type: ignore[misc]
    def __init__(self, names: list[str]) -> None:
        self._names = names

    def map_exp_ids(self, exp: list[tuple[int, float]], **_options: object) -> list[tuple[str, float]]:
        return [(self._names[feature], weight) for feature, weight in exp]


class LabelledExplanation(Explanation):  # type: ignore[misc]
    """`lime` shows class 1 by default, as the positive one of two. Here each class is a label, and 0 is the first."""

    def _number_of(self, label: int | str) -> int:
        if isinstance(label, str) and label not in self.class_names:
            raise InputError(f"The model has no label {quoted(label)}. {suggestion(label, self.class_names)}")
        return int(self.class_names.index(label)) if isinstance(label, str) else label

    def as_list(self, label: int | str = 0, **options: object) -> list[tuple[str, float]]:
        return list(super().as_list(self._number_of(label), **options))

    def as_pyplot_figure(self, label: int | str = 0, **options: object) -> object:
        return super().as_pyplot_figure(self._number_of(label), **options)
