"""Opening a Hugging Face model by name or folder."""

from typing import Any

from smartai.errors import InputError, extra


def pretrained(kind: str, name: str, **options: Any) -> tuple[Any, Any]:
    """The model and its tokenizer. Code that comes with a model is never run."""
    with extra("transformers"):
        import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        return getattr(transformers, kind).from_pretrained(name, trust_remote_code=False, **options), tokenizer
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name}: cannot be loaded ({cause}). Name a Hugging Face model or its folder.") from None
