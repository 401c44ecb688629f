"""A causal model in this process. Prompts are packed as a tree, so that no shared token is computed twice."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from smartai.errors import InputError, extra
from smartai.models.passages.pooling import best_device
from smartai.models.passages.pretrained import pretrained
from smartai.models.prompted.prompts import Conversation
from smartai.schema import Floats
from smartai.support.digests import array_digest

_ADAPTER = "adapter.safetensors"
_TOKENS_AT_ONCE = {"cpu": 512, "cuda": 4096}
Ids = list[int]


def _shared(*prompts: Ids) -> int:
    first, last = min(prompts), max(prompts)
    return next((i for i, token in enumerate(first) if token != last[i]), len(first))


def _tree(prompts: Sequence[Ids]) -> tuple[Ids, Ids, Ids, Tensor]:
    """The tokens, their positions, where each prompt ends, and which tokens each may attend to."""
    ids, positions, ends, path, blocks = Ids(), Ids(), Ids(), Ids(), []
    for previous, prompt in zip([[], *prompts], prompts, strict=False):
        path = path[: (shared := _shared(previous, prompt))]
        blocks.append((slice(len(ids), len(ids) + len(prompt) - shared), path))
        path = [*path, *range(len(ids), len(ids) + len(prompt) - shared)]
        ids += prompt[shared:]
        positions += range(shared, len(prompt))
        ends.append(path[-1])
    visible = torch.zeros(len(ids), len(ids), dtype=torch.bool)
    for own, ancestors in blocks:
        visible[own, own] = True
        visible[own, ancestors] = True
    return ids, positions, ends, visible.tril()


class LocalModel(nn.Module):
    """The log odds of Yes against No as the next token, which leaves no other answer possible."""

    at_once = 256

    def __init__(self, name: str) -> None:
        super().__init__()
        device = best_device()
        self.name = str(Path(name).resolve()) if Path(name).is_dir() else name
        self.body, self.tokenizer = pretrained(
            "AutoModelForCausalLM", name, dtype=torch.float32 if device == "cpu" else "auto"
        )
        embedding = self.body.get_input_embeddings().weight.detach()
        self.fingerprint = array_digest(embedding[::97].to(torch.bfloat16).float().numpy())
        self.body.to(device).eval()
        config, self._rank = self.body.config.get_text_config(), 0
        limits = (getattr(config, limit, None) for limit in ("max_position_embeddings", "sliding_window"))
        self._limit = min(filter(None, limits), default=2048)
        self._answers = [
            sorted(
                {self.tokenizer.encode(form, add_special_tokens=False)[0] for form in (word, word.lower(), f" {word}")}
            )
            for word in ("Yes", "No")
        ]
        shared = set(self._answers[0]) & set(self._answers[1])
        self._answers = [[token for token in tokens if token not in shared] for tokens in self._answers]

    def encoded(self, conversations: Sequence[Conversation]) -> list[Ids]:
        if self.tokenizer.chat_template:
            options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
            texts = self.tokenizer.apply_chat_template(list(conversations), **options)
        else:
            texts = ["\n".join(turn["content"] for turn in turns) + "\n" for turns in conversations]
        prompts: list[Ids] = self.tokenizer(texts, add_special_tokens=not self.tokenizer.chat_template)["input_ids"]
        return prompts

    def _log_odds(self, logits: Tensor) -> Tensor:
        yes, no = (logits[:, tokens].float().logsumexp(1) for tokens in self._answers)
        return yes - no

    def _packed(self, prompts: Sequence[Ids], cache: Any = None) -> Tensor:
        past, device = cache.get_seq_length() if cache else 0, self.body.device
        ids, positions, ends, visible = _tree([prompt[past:] for prompt in prompts])
        mask = torch.zeros(len(ids), past + len(ids), dtype=self.body.dtype)
        mask[:, past:].masked_fill_(~visible, torch.finfo(mask.dtype).min)
        logits = self.body(
            input_ids=torch.tensor([ids], device=device),
            position_ids=torch.tensor([positions], device=device) + past,
            attention_mask=mask[None, None].to(device),
            cache=cache,
            use_cache=past > 0,
            logits_to_keep=torch.tensor(ends, device=device),
        ).logits
        if past:
            cache.crop(-len(ids))
        return self._log_odds(logits[0])

    def _whole(self, prompt: Ids, **options: Any) -> Any:
        return self.body(input_ids=torch.tensor([prompt], device=self.body.device), logits_to_keep=1, **options)

    @cached_property
    def _packs(self) -> bool:
        """A model with recurrent layers ignores the mask, and would let one note affect the next."""
        with torch.no_grad(), torch.autocast(self.body.device.type, enabled=False):
            try:
                beside_one, beside_another = (self._packed([[token, token], [1, 2]])[1] for token in (3, 4))
            except (RuntimeError, ValueError, TypeError):
                return False
        return bool(beside_one == beside_another)

    def forward(self, conversations: Sequence[Conversation]) -> Tensor:
        prompts = self.encoded(conversations)
        if max(map(len, prompts)) > self._limit:
            raise InputError(f"{self.name}: reads {self._limit:,} tokens at most. Lower chunk_tokens.")
        return (
            self._packed(prompts)
            if self._packs
            else torch.cat([self._log_odds(self._whole(p).logits[0]) for p in prompts])
        )

    def _groups(self, prompts: list[Ids], order: list[int], past: int) -> Iterator[list[int]]:
        group, size = list[int](), 0
        for i in order:
            size += len(prompts[i]) - (max(past, _shared(prompts[group[-1]], prompts[i])) if group else past)
            group.append(i)
            if size >= _TOKENS_AT_ONCE[self.body.device.type] or i == order[-1]:
                yield group
                group, size = [], 0

    @torch.no_grad()
    def answers(self, conversations: Sequence[Conversation]) -> Floats:
        """NaN for a prompt that is too long for the model."""
        self.eval()
        prompts, result = self.encoded(conversations), np.full(len(conversations), np.nan)
        order = sorted((i for i, prompt in enumerate(prompts) if len(prompt) <= self._limit), key=prompts.__getitem__)
        if not self._packs:
            result[order] = [self._log_odds(self._whole(prompts[i]).logits[0]).item() for i in order]
        elif order:
            prefix = prompts[order[0]][: _shared(*(prompts[i][:-1] for i in order))]
            cache = self._whole(prefix, use_cache=True).cache if prefix else None
            for group in self._groups(prompts, order, len(prefix)):
                result[group] = self._packed([prompts[i] for i in group], cache).cpu().numpy()
        return result

    def replies(self, conversations: Sequence[Conversation], tokens: int) -> list[str]:
        texts = []
        for prompt in self.encoded(conversations):
            ids = torch.tensor([prompt], device=self.body.device)
            written = self.body.generate(
                ids, attention_mask=torch.ones_like(ids), max_new_tokens=tokens, do_sample=False
            )
            texts.append(self.tokenizer.decode(written[0, len(prompt) :], skip_special_tokens=True))
        return texts

    def add_adapter(self, rank: int) -> None:
        with extra("transformers"):
            from peft import LoraConfig, inject_adapter_in_model
        self._rank = rank
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"), self.body)

    def save(self, folder: Path) -> dict[str, Any]:
        if self._rank:
            save_file({k: v.cpu() for k, v in self.state_dict().items() if ".lora_" in k}, folder / _ADAPTER)
        return {"rank": self._rank}

    def restore(self, folder: Path, facts: dict[str, Any]) -> None:
        if facts["rank"]:
            self.add_adapter(facts["rank"])
            stored = load_file(folder / _ADAPTER)
            if set(stored) != {name for name in self.state_dict() if ".lora_" in name}:
                raise InputError(f"{folder / _ADAPTER}: does not fit the layers of {self.name}. Retrain.")
            self.load_state_dict(stored, strict=False)
