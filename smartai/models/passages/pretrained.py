"""Opening a Hugging Face model by name or folder."""

import re
from typing import TYPE_CHECKING, Literal

import torch

from smartai.errors import InputError, as_path, extra

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

_HUB_NAME = re.compile(r"[\w.-]{1,96}(/[\w.-]{1,96})?")


def load_pretrained(
    auto_class: Literal["AutoModel", "AutoModelForCausalLM"], name: str, dtype: torch.dtype | Literal["auto"]
) -> tuple["PreTrainedModel", "PreTrainedTokenizerBase"]:
    """Return the model and its tokenizer. Code that comes with a model is never run."""
    if not _HUB_NAME.fullmatch(name):
        # The library's own errors would repeat the name.
        as_path(name, "The pretrained model", " Name a Hugging Face model or its folder.")
    with extra("transformers"):
        import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = getattr(transformers, auto_class).from_pretrained(name, trust_remote_code=False, dtype=dtype)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name}: cannot be loaded ({cause}). Name a Hugging Face model or its folder.") from None
    return model, tokenizer
