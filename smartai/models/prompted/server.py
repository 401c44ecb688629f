"""An OpenAI-compatible server, such as vLLM, llama.cpp or Ollama."""

import os
import ssl
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from scipy.special import logsumexp

from smartai.config import LanguageSettings, is_loopback
from smartai.errors import InputError, extra
from smartai.models.prompted.prompts import Conversation
from smartai.schema import Floats

_ALTERNATIVES = 20
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)
# What servers answer to a prompt that is too long.
_REFUSED_PROMPT = (400, 413)


def log_odds(alternatives: list[dict[str, Any]]) -> float:
    """Of Yes against No. One that is not listed is no likelier than the last that is; with neither, NaN."""
    yes, no = ([a["logprob"] for a in alternatives if a["token"].strip().lower() == word] for word in ("yes", "no"))
    if not yes and not no:
        return np.nan
    floor = [min(alternative["logprob"] for alternative in alternatives)]
    return float(logsumexp(yes or floor) - logsumexp(no or floor))


class Server:
    def __init__(self, url: str, settings: LanguageSettings) -> None:
        parts = urlsplit(url)
        if parts.username or parts.query:
            raise InputError("The server's URL must hold no password or query. Put a key in SMARTAI_LLM_KEY.")
        if not is_loopback(host := parts.hostname or "") and host != (settings.allow_host or "").lower():
            raise InputError(
                f"{url}: is another machine, and would be sent note text. To consent, add --allow-host {host}, "
                "or set allow_host under [llm]."
            )
        with extra("llm-server"):
            import httpx
        self.name, self._settings, self.at_once = url, settings, 8 * settings.concurrency
        key = os.environ.get("SMARTAI_LLM_KEY")
        # A proxy from the environment, or a redirect, would send notes to a host that nobody consented to.
        self._client = httpx.Client(
            base_url=url if parts.path.strip("/") else url.rstrip("/") + "/v1",
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=settings.timeout,
            trust_env=False,
            verify=ssl.create_default_context(),
            limits=httpx.Limits(max_connections=settings.concurrency, max_keepalive_connections=0),
        )
        self._failures = httpx.TransportError
        self.fingerprint = settings.model or self._only_model()

    def _request(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """The JSON answer, or None if the server refuses this prompt. Its errors may quote a note, so none is shown."""
        for attempt in range(self._settings.retries + 1):
            time.sleep(attempt and min(30.0, 0.25 * 2.0**attempt))
            try:
                response = self._client.request("POST" if body else "GET", path, json=body)
            except self._failures as error:
                cause = type(error).__name__
                continue
            if body and response.status_code in _REFUSED_PROMPT:
                return None
            if response.is_success and "json" in response.headers.get("content-type", ""):
                return response.json()
            cause = f"status {response.status_code}"
            if response.status_code not in _WORTH_RETRYING:
                break
        raise InputError(f"{self.name}: gave no usable answer ({cause}). Check the server, then run the same command.")

    def _only_model(self) -> str:
        names = [model["id"] for model in self._request("models").get("data", ())]
        if len(names) != 1:
            raise InputError(
                f"{self.name}: serves {len(names)} models ({', '.join(names)}). Name one with --llm-model."
            )
        return str(names[0])

    def _choices(self, conversations: Sequence[Conversation], **options: Any) -> list[dict[str, Any] | None]:
        def ask(messages: Conversation) -> Any:
            body = {"model": self.fingerprint, "messages": messages, "temperature": 0, **options}
            return next(iter((self._request("chat/completions", body) or {}).get("choices") or ()), None)

        with ThreadPoolExecutor(self._settings.concurrency) as pool:
            return list(pool.map(ask, conversations))

    def answers(self, conversations: Sequence[Conversation]) -> Floats:
        result = np.full(len(conversations), np.nan)
        for i, choice in enumerate(
            self._choices(conversations, max_tokens=1, logprobs=True, top_logprobs=_ALTERNATIVES)
        ):
            if choice and (tokens := (choice.get("logprobs") or {}).get("content")):
                result[i] = log_odds(tokens[0].get("top_logprobs") or [])
            elif choice and choice["message"].get("content"):
                raise InputError(f"{self.name}: returns no token probabilities. Use a server that supports logprobs.")
        return result

    def replies(self, conversations: Sequence[Conversation], tokens: int) -> list[str]:
        return [(c and c["message"].get("content")) or "" for c in self._choices(conversations, max_tokens=tokens)]

    def save(self, folder: Path) -> dict[str, Any]:
        return {}

    def restore(self, folder: Path, facts: dict[str, Any]) -> None:
        """A server keeps its own weights."""
