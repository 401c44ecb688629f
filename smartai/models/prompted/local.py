"""A causal language model that runs in this process."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from pydantic import ConfigDict
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from smartai.errors import InputError, extra
from smartai.models.passages.pooling import best_device
from smartai.models.passages.pretrained import load_pretrained
from smartai.models.prompted.prompt_tree import Ids, pack, shared_length, tree_slices
from smartai.models.prompted.prompts import Conversation
from smartai.schema import Floats
from smartai.support.data_files import JsonObject, Strict, validated
from smartai.support.digests import array_digest

if TYPE_CHECKING:
    from transformers import Cache, PreTrainedModel, PreTrainedTokenizerBase

_ADAPTER_FILE = "adapter.safetensors"
_TOKENS_AT_ONCE = {"cpu": 512, "cuda": 4096}
_DEFAULT_CONTEXT_LENGTH = 2048


class _Description(Strict):
    """This model's part of what a bundle's manifest says of a prompted judge."""

    model_config = ConfigDict(extra="ignore")

    rank: int
    """The rank of the LoRA adapter, or 0 without one."""


def _fingerprint(model: "PreTrainedModel") -> str:
    """Digest a sample of the embeddings, rounded so that a CPU's float32 and a GPU's bfloat16 agree."""
    sample = model.get_input_embeddings().weight.detach()[::97]
    return array_digest(sample.to(torch.bfloat16).float().numpy())


def _context_length(model: "PreTrainedModel") -> int:
    config = model.config.get_text_config()
    limits = [getattr(config, "max_position_embeddings", None), getattr(config, "sliding_window", None)]
    return min((limit for limit in limits if limit), default=_DEFAULT_CONTEXT_LENGTH)


def _first_tokens(tokenizer: "PreTrainedTokenizerBase", word: str) -> set[int]:
    """Return the tokens with which the model could begin to write a word."""
    forms = (word, word.lower(), f" {word}")
    return {tokenizer.encode(form, add_special_tokens=False)[0] for form in forms}


class LocalModel(nn.Module):
    """Gives the log odds of Yes against No as the next token, which leaves no other answer possible."""

    at_once = 256

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = str(Path(name).resolve()) if os.path.isdir(name) else name  # noqa: PTH112 - may be too long for Path
        device = best_device()
        self.body, self.tokenizer = load_pretrained(
            "AutoModelForCausalLM", name, dtype=torch.float32 if device == "cpu" else "auto"
        )
        self.fingerprint = _fingerprint(self.body)
        self.body.to(device).eval()
        self._context_length = _context_length(self.body)
        self._adapter_rank = 0
        yes = _first_tokens(self.tokenizer, "Yes")
        no = _first_tokens(self.tokenizer, "No")
        # A token that begins both, such as a lone space, tells nothing.
        self._yes_tokens = sorted(yes - no)
        self._no_tokens = sorted(no - yes)

    def encoded(self, conversations: Sequence[Conversation]) -> list[Ids]:
        has_template = bool(self.tokenizer.chat_template)
        if has_template:
            texts = self.tokenizer.apply_chat_template(
                list(conversations), tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        else:
            texts = ["\n".join(turn["content"] for turn in turns) + "\n" for turns in conversations]
        # A template writes the special tokens itself.
        prompts: list[Ids] = self.tokenizer(texts, add_special_tokens=not has_template)["input_ids"]
        return prompts

    def _as_batch(self, values: list[int]) -> Tensor:
        return torch.tensor([values], device=self.body.device)

    def _log_odds(self, logits: Tensor) -> Tensor:
        """Turn each row of logits over the vocabulary into the log odds of Yes against No."""
        yes = logits[:, self._yes_tokens].float().logsumexp(dim=1)
        no = logits[:, self._no_tokens].float().logsumexp(dim=1)
        return yes - no

    def _ask_alone(self, prompt: Ids) -> Tensor:
        output = self.body(input_ids=self._as_batch(prompt), logits_to_keep=1)
        return self._log_odds(output.logits[0])

    def _ask_packed(self, prompts: Sequence[Ids], cache: "Cache | None" = None) -> Tensor:
        """Return each prompt's log odds from one pass. Each follows the tokens in `cache`, which is left as it was."""
        device = self.body.device
        tree = pack(prompts)
        cached = 0 if cache is None else cache.get_seq_length()
        # The mask is added to the attention scores. Every token sees the cached ones.
        mask = torch.zeros(len(tree.ids), cached + len(tree.ids), dtype=self.body.dtype)
        mask[:, cached:].masked_fill_(~tree.visible, torch.finfo(mask.dtype).min)
        output = self.body(
            input_ids=self._as_batch(tree.ids),
            position_ids=self._as_batch(tree.positions) + cached,
            attention_mask=mask[None, None].to(device),
            cache=cache,
            use_cache=cache is not None,
            logits_to_keep=torch.tensor(tree.ends, device=device),
        )
        if cache is not None:
            cache.crop(-len(tree.ids))
        return self._log_odds(output.logits[0])

    @cached_property
    def _packs(self) -> bool:
        """Whether prompts may be packed, which is so if a prompt's answer is the same beside two different others.

        A model with recurrent layers ignores the mask, and would let one note affect the next.
        """
        probe = [1, 2]
        with torch.no_grad(), torch.autocast(self.body.device.type, enabled=False):
            try:
                _, beside_one = self._ask_packed([[3, 3], probe])
                _, beside_another = self._ask_packed([[4, 4], probe])
            except (RuntimeError, ValueError, TypeError):
                return False
        return bool(beside_one == beside_another)

    def forward(self, conversations: Sequence[Conversation]) -> Tensor:
        """Return log odds with gradients, for fine-tuning."""
        prompts = self.encoded(conversations)
        if max(map(len, prompts)) > self._context_length:
            raise InputError(f"{self.name}: reads {self._context_length:,} tokens at most. Lower chunk_tokens.")
        if self._packs:
            return self._ask_packed(prompts)
        return torch.cat([self._ask_alone(prompt) for prompt in prompts])

    def _ask_sorted(self, prompts: list[Ids]) -> Floats:
        """Compute once the start that all the prompts share, and then the rest of them, a tree at a time."""
        # The answer is read at a prompt's last token, so that token is never cached.
        prefix_length = shared_length([prompt[:-1] for prompt in prompts])
        cache = None
        if prefix_length:
            prefix = self._as_batch(prompts[0][:prefix_length])
            cache = self.body(input_ids=prefix, logits_to_keep=1, use_cache=True).cache
        endings = [prompt[prefix_length:] for prompt in prompts]
        log_odds = np.empty(len(prompts))
        for run in tree_slices(endings, _TOKENS_AT_ONCE[self.body.device.type]):
            log_odds[run] = self._ask_packed(endings[run], cache).cpu().numpy()
        return log_odds

    @torch.no_grad()
    def answers(self, conversations: Sequence[Conversation]) -> Floats:
        """Return each conversation's log odds, or NaN where it is too long for the model."""
        self.eval()
        prompts = self.encoded(conversations)
        fitting = [i for i, prompt in enumerate(prompts) if len(prompt) <= self._context_length]
        fitting.sort(key=lambda i: prompts[i])
        log_odds = np.full(len(conversations), np.nan)
        if not self._packs:
            log_odds[fitting] = [self._ask_alone(prompts[i]).item() for i in fitting]
        elif fitting:
            log_odds[fitting] = self._ask_sorted([prompts[i] for i in fitting])
        return log_odds

    def replies(self, conversations: Sequence[Conversation], tokens: int) -> list[str]:
        texts = []
        for prompt in self.encoded(conversations):
            ids = self._as_batch(prompt)
            written = self.body.generate(
                ids, attention_mask=torch.ones_like(ids), max_new_tokens=tokens, do_sample=False
            )
            texts.append(self.tokenizer.decode(written[0, len(prompt) :], skip_special_tokens=True))
        return texts

    def add_adapter(self, rank: int) -> None:
        with extra("transformers"):
            from peft import LoraConfig, inject_adapter_in_model
        self._adapter_rank = rank
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"), self.body)

    def _adapter_weights(self) -> dict[str, Tensor]:
        return {name: value.cpu() for name, value in self.state_dict().items() if ".lora_" in name}

    def save(self, folder: Path) -> JsonObject:
        if self._adapter_rank:
            save_file(self._adapter_weights(), folder / _ADAPTER_FILE)
        return _Description(rank=self._adapter_rank).model_dump()

    def restore(self, folder: Path, description: JsonObject) -> None:
        rank = validated(_Description, description, str(folder)).rank
        if not rank:
            return
        self.add_adapter(rank)
        stored = load_file(folder / _ADAPTER_FILE)
        if stored.keys() != self._adapter_weights().keys():
            raise InputError(f"{folder / _ADAPTER_FILE}: does not fit the layers of {self.name}. Retrain.")
        self.load_state_dict(stored, strict=False)
