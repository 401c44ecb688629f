"""Refusing settings that a method cannot honour, and naming options that it ignores."""

from collections.abc import Iterable

from smartai.bundle import Bundle
from smartai.config import TrainSettings, with_changes
from smartai.errors import InputError, suggestion
from smartai.models.methods import all_methods
from smartai.models.spec import MethodSpec
from smartai.models.tokens.model import TokenModel
from smartai.support.progress import log

# Without one of these, the model is not the one that was asked for. A script may give the others to every method.
_ESSENTIAL = ("aux", "init", "devices", "base", "vectors")


def _as_typed(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def check_settings(method: MethodSpec, train: TrainSettings) -> None:
    for option in _ESSENTIAL:
        if getattr(train, option) and option not in method.options:
            takers = ", ".join(other.name for other in all_methods() if option in other.options)
            raise InputError(f"{_as_typed(option)} does not apply to {method.name}. It is for {takers}.")
    for name in train.parameters:
        if name not in method.parameters:
            remedy = suggestion(name, method.parameters) if method.parameters else "It has none."
            raise InputError(f"train.parameters: {method.name} has no parameter '{name}'. {remedy}")
    if train.init and train.vectors:
        raise InputError("--init keeps its model's embeddings. Drop --vectors.")
    if method.reads == "tokens" and "words" not in train.features and (train.vectors or train.clean_posts):
        raise InputError("--vectors and --clean-posts are about words. Add --features words.")


def warn_of_ignored(method: MethodSpec, train: TrainSettings, given: Iterable[str]) -> None:
    """`given` are the options of this call. Settings from a file pass in silence, as they may serve other methods."""
    used = set(method.options)
    if train.init or train.features == "rules":
        used.discard("vocab")
    unused = set(given) - used
    if not unused:
        return
    of_some_method = {option for other in all_methods() for option in other.options}
    for option in sorted(unused & of_some_method):
        log.warning(f"{_as_typed(option)} changes nothing for this model.")


def starting_model(start: Bundle) -> TokenModel:
    if "init" not in start.method.options:
        raise InputError(
            f"{start.folder}: a model of the kind {start.card.arch} cannot be fine-tuned. Train a new one."
        )
    model = start.model()
    assert isinstance(model, TokenModel)
    return model


def inherited(train: TrainSettings, start: Bundle) -> TrainSettings:
    """Fine-tuning keeps the method and the features of the model that it starts from."""
    model = starting_model(start)
    kept = {
        "arch": start.card.arch,
        "features": model.featurizer.kind if model.reads_text else "cuis",
        "assertion_in_token": model.featurizer.assertion_in_token,
        "clean_posts": model.featurizer.clean_posts,
    }
    for name, value in kept.items():
        if name in train.model_fields_set and getattr(train, name) != value:
            raise InputError(
                f"{train.init}: has {name} = {value}, and fine-tuning cannot make it {getattr(train, name)}. "
                "Drop that setting, or --init."
            )
    return with_changes(train, kept | {"max_tokens": train.max_tokens or model.max_tokens}, str(train.init))
