"""An OpenAI-compatible server, such as vLLM, llama.cpp or Ollama."""

import os
import ssl
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict
from urllib.parse import urlsplit

import numpy as np
from scipy.special import logsumexp

from smartai.config import LanguageSettings, is_loopback
from smartai.errors import InputError, extra
from smartai.models.prompted.prompts import Conversation
from smartai.schema import Floats
from smartai.support.data_files import JsonObject

if TYPE_CHECKING:
    import httpx

_ALTERNATIVES = 20
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)
_LONGEST_WAIT_SECONDS = 30.0
# What servers answer to a prompt that is too long.
_REFUSED_PROMPT = (400, 413)


# The parts of a chat completion that are read. Servers differ in what they leave out and what they set to null.
class _Alternative(TypedDict):
    token: str
    logprob: float


class _Token(TypedDict, total=False):
    top_logprobs: list[_Alternative] | None


class _Logprobs(TypedDict, total=False):
    content: list[_Token] | None


class _Message(TypedDict, total=False):
    content: str | None


class _Choice(TypedDict, total=False):
    message: _Message
    logprobs: _Logprobs | None


class _Completion(TypedDict, total=False):
    choices: list[_Choice] | None


class _PromptRefusedError(Exception):
    """The server will not take this prompt, though it may take others."""


def _text_of(choice: _Choice) -> str:
    if not choice:
        return ""
    return choice["message"].get("content") or ""


def _log_odds(alternatives: list[_Alternative]) -> float:
    """Return the log odds of Yes against No among the likeliest next tokens, or NaN if neither is there.

    An answer that is not listed is no likelier than the last token that is:

    >>> _log_odds([{"token": " yes", "logprob": -0.5}, {"token": "Maybe", "logprob": -3.0}])
    2.5
    """

    def logprobs_of(word: str) -> list[float]:
        return [option["logprob"] for option in alternatives if option["token"].strip().lower() == word]

    yes = logprobs_of("yes")
    no = logprobs_of("no")
    if not yes and not no:
        return np.nan
    least_likely = min(option["logprob"] for option in alternatives)
    return float(logsumexp(yes or [least_likely]) - logsumexp(no or [least_likely]))


def _check_url(url: str, allowed_host: str | None) -> None:
    """Refuse a URL that may hold a secret, or that would send notes to another machine without consent."""
    parts = urlsplit(url)
    if parts.username or parts.query:
        raise InputError("The server's URL must hold no password or query. Put a key in SMARTAI_LLM_KEY.")
    host = parts.hostname or ""
    if not is_loopback(host) and host != (allowed_host or "").lower():
        raise InputError(
            f"{url}: is another machine, and would be sent note text. To consent, add --allow-host {host}, "
            "or set allow_host under [llm]."
        )


def _open_client(url: str, settings: LanguageSettings) -> "httpx.Client":
    with extra("llm-server"):
        import httpx

    has_path = bool(urlsplit(url).path.strip("/"))
    key = os.environ.get("SMARTAI_LLM_KEY")
    # A proxy from the environment, or a redirect, would send notes to a host that nobody consented to.
    return httpx.Client(
        base_url=url if has_path else url.rstrip("/") + "/v1",
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=settings.timeout,
        trust_env=False,
        verify=ssl.create_default_context(),
        limits=httpx.Limits(max_connections=settings.concurrency, max_keepalive_connections=0),
    )


class Server:
    """A server shows no weights, so its `fingerprint` is the name of the model that is asked."""

    def __init__(self, url: str, settings: LanguageSettings) -> None:
        _check_url(url, settings.allow_host)
        self.name = url
        self.at_once = 8 * settings.concurrency
        self._settings = settings
        self._client = _open_client(url, settings)
        self.fingerprint = settings.model or self._only_model()

    def _request(self, path: str, body: Mapping[str, object] | None = None) -> "httpx.Response":
        """Post `body`, or get `path` if there is none, and retry until the answer is JSON.

        The server's own errors may quote a note, so none is shown.
        """
        import httpx

        for attempt in range(self._settings.retries + 1):
            if attempt > 0:
                time.sleep(min(_LONGEST_WAIT_SECONDS, 0.25 * 2.0**attempt))
            try:
                response = self._client.request("POST" if body else "GET", path, json=body)
            except httpx.TransportError as error:
                cause = type(error).__name__
                continue
            if body and response.status_code in _REFUSED_PROMPT:
                raise _PromptRefusedError
            if response.is_success and "json" in response.headers.get("content-type", ""):
                return response
            cause = f"status {response.status_code}"
            if response.status_code not in _WORTH_RETRYING:
                break
        raise InputError(f"{self.name}: gave no usable answer ({cause}). Check the server, then run the same command.")

    def _only_model(self) -> str:
        models = self._request("models").json().get("data", ())
        names: list[str] = [model["id"] for model in models]
        if len(names) != 1:
            raise InputError(
                f"{self.name}: serves {len(names)} models ({', '.join(names)}). Name one with --llm-model."
            )
        return str(names[0])

    def _complete(self, conversation: Conversation, options: JsonObject) -> _Choice:
        """Return the server's first choice, which is empty if it gives none or refuses the prompt."""
        body = {"model": self.fingerprint, "messages": conversation, "temperature": 0, **options}
        try:
            completion: _Completion | None = self._request("chat/completions", body).json()
        except _PromptRefusedError:
            return {}
        choices = completion.get("choices") if completion else None
        if not choices:
            return {}
        return choices[0] or {}

    def _complete_all(self, conversations: Sequence[Conversation], options: JsonObject) -> list[_Choice]:
        with ThreadPoolExecutor(self._settings.concurrency) as pool:
            return list(pool.map(lambda conversation: self._complete(conversation, options), conversations))

    def _answer(self, choice: _Choice) -> float:
        logprobs = choice.get("logprobs") or {}
        tokens = logprobs.get("content")
        if tokens:
            return _log_odds(tokens[0].get("top_logprobs") or [])
        if _text_of(choice):
            raise InputError(f"{self.name}: returns no token probabilities. Use a server that supports logprobs.")
        return np.nan

    def answers(self, conversations: Sequence[Conversation]) -> Floats:
        """Return each conversation's log odds, or NaN where no answer can be read."""
        choices = self._complete_all(conversations, {"max_tokens": 1, "logprobs": True, "top_logprobs": _ALTERNATIVES})
        return np.array([self._answer(choice) for choice in choices], np.float64)

    def replies(self, conversations: Sequence[Conversation], tokens: int) -> list[str]:
        return [_text_of(choice) for choice in self._complete_all(conversations, {"max_tokens": tokens})]

    def save(self, folder: Path) -> JsonObject:
        return {}

    def restore(self, folder: Path, description: JsonObject) -> None:
        """A server keeps its own weights."""
