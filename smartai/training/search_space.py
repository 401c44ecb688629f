"""What `tune` varies, and the settings that one trial draws."""

import optuna

from smartai.config import NetworkSettings, Range, TrainSettings, with_changes
from smartai.config.training import SearchSpace
from smartai.errors import InputError, suggestion
from smartai.models.spec import MethodSpec
from smartai.support.progress import log

_RATES = ("learning_rate", "weight_decay", "batch_size", "token_dropout", "primary_weight")
_SIZES = tuple(NetworkSettings.model_fields)


def space_to_search(method: MethodSpec, given: SearchSpace, fine_tuning: bool) -> SearchSpace:
    """The user's space or else the method's own, without what cannot change this model."""
    if not method.search_space:
        raise InputError(f"{method.name} has nothing to tune. Run `smartai train`.")
    tunable = [*_RATES, *_SIZES, *method.parameters]
    space = {}
    for name, values in (given or method.search_space).items():
        if name not in tunable:
            raise InputError(f"tune.space: '{name}' cannot be tuned. {suggestion(name, tunable)}")
        if name not in method.options and name not in method.parameters:
            log.warning(f"tune.space: '{name}' changes nothing for {method.name}, and is left out.")
        elif not (fine_tuning and name in _SIZES):
            space[name] = values
    if not space and fine_tuning:
        raise InputError("tune.space: has only sizes, which --init fixes. Add learning_rate.")
    if not space:
        raise InputError(f"tune.space: has nothing that {method.name} reads. Try {', '.join(method.search_space)}.")
    return space


def _drawn(trial: optuna.trial.BaseTrial, name: str, values: Range | list[int | float]) -> int | float:
    try:
        if isinstance(values, list):
            return trial.suggest_categorical(name, values)
        if isinstance(values.low, int) and isinstance(values.high, int):
            return trial.suggest_int(name, values.low, values.high, log=values.log)
        return trial.suggest_float(name, values.low, values.high, log=values.log)
    except ValueError as error:
        raise InputError(f"tune.space: '{name}': {error}") from None


def drawn_settings(
    trial: optuna.trial.BaseTrial, space: SearchSpace, method: MethodSpec, train: TrainSettings
) -> TrainSettings:
    parameters = {}
    sizes = {}
    rates = {}
    for name, values in space.items():
        value = _drawn(trial, name, values)
        # A method's own parameter comes first, as it may have the name of a shared setting.
        if name in method.parameters:
            parameters[name] = value
        elif name in _SIZES:
            sizes[name] = value
        else:
            rates[name] = value
    return with_changes(train, {**rates, "network": sizes, "parameters": parameters}, "tune.space")
