"""Which settings and options each method can use."""

from collections.abc import Mapping

from smartai.bundle import Bundle
from smartai.config import ESTIMATORS, NETWORKS, TrainSettings
from smartai.errors import InputError
from smartai.support.progress import log

_OVER_TOKENS, _PROMPTED, _POOLED = (*NETWORKS, *ESTIMATORS), ("llm", "prompt"), ("bilstm", "char-lstm", "encoder")
# Without one of these the model is not the one that was asked for.
_ONLY_FOR = {
    "aux": NETWORKS,
    "init": NETWORKS,
    "devices": NETWORKS,
    "base": ("encoder", "setfit", *_PROMPTED),
    "vectors": ("cnn", "dan", "bilstm", "char-lstm"),
}
# A script may give these to every method in turn.
_READ_BY = {
    "features": _OVER_TOKENS,
    "vocab": _OVER_TOKENS,
    "pooling": _POOLED,
    **dict.fromkeys(("prompt", "cascade"), _PROMPTED),
    **dict.fromkeys(("llm_model", "allow_host"), ("prompt",)),
}


def is_estimator(train: TrainSettings) -> bool:
    """Over words alone or rule results, logistic regression is the papers' scikit-learn baseline."""
    baseline = train.arch == "logreg" and train.features in ("words", "rules") and not (train.aux or train.init)
    return baseline or train.arch in ESTIMATORS


def check_settings(train: TrainSettings) -> None:
    for name, architectures in _ONLY_FOR.items():
        if getattr(train, name) and train.arch not in architectures:
            raise InputError(f"--{name} does not apply to {train.arch}. It is for {', '.join(architectures)}.")
    if train.init and train.vectors:
        raise InputError("--init keeps its model's embeddings. Drop --vectors.")
    if train.arch in _OVER_TOKENS and "words" not in train.features and (train.vectors or train.clean_posts):
        raise InputError("--vectors and --clean-posts are about words. Add --features words.")


def say_ignored(train: TrainSettings, options: Mapping[str, object]) -> None:
    ignored = {name for name, architectures in _READ_BY.items() if train.arch not in architectures}
    ignored |= {"vocab"} if train.init or train.features == "rules" else set()
    ignored |= {"epochs"} if is_estimator(train) or train.arch == "prompt" else set()
    for name in sorted(name for name in ignored if options[name] is not None):
        log.warning(f"--{name.replace('_', '-')} changes nothing for this model.")


def inherited(train: TrainSettings, start: Bundle) -> TrainSettings:
    """Fine-tuning keeps the architecture and the features of the model that it starts from."""
    featurizer = start.model.featurizer
    kept = {
        "arch": start.model.network.arch,
        "features": featurizer.kind if start.model.reads_text else "cuis",
        "assertion_in_token": featurizer.assertion_in_token,
        "clean_posts": featurizer.clean_posts,
    }
    for name in train.model_fields_set & kept.keys():
        if getattr(train, name) != kept[name]:
            raise InputError(
                f"{train.init}: has {name} = {kept[name]}, and fine-tuning cannot make it {getattr(train, name)}. "
                "Drop that setting, or --init."
            )
    return train.model_copy(update=kept | {"max_tokens": train.max_tokens or start.model.max_tokens})
