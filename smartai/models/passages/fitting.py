"""Fitting the models that read passages."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from scipy.special import logit

from smartai.cohort.labels import patient_keys
from smartai.cohort.text_store import bounds_of
from smartai.concept_extraction.extractor import Extractor
from smartai.errors import InputError
from smartai.models.epochs.lightning import run_lightning
from smartai.models.networks.plan import text_schedule
from smartai.models.passages.encoder import Encoder
from smartai.models.passages.fine_tuner import FineTuner, LoraTuner, SetFitTuner, Texts
from smartai.models.passages.model import TextModel
from smartai.models.passages.pooling import PooledNetwork
from smartai.models.passages.recurrent import Recurrent
from smartai.models.passages.splitter import Splitter, words_of
from smartai.models.prompted.answers import Prompted, prompted_model
from smartai.models.prompted.local import LocalModel
from smartai.models.tokens.sequences import Sequences
from smartai.models.tokens.vectors import word_vectors
from smartai.schema import Array
from smartai.support.digests import array_digest, value_digest
from smartai.support.threads import map_in_order
from smartai.training.job import Fit, Job, base_model, warn_of_leaks
from smartai.training.splits import SELECTION, TRAINING

_CHUNK_TOKENS, _LORA_RANK = 200, 8


def _texts(job: Job, splitter: Splitter, split: str) -> tuple[Texts, Array, int]:
    """A split's encounters that have a passage, their rows, and how many of their notes leak a label."""
    (units, owner), rows = job.units, job.rows(split)
    distinct, position = np.unique(owner[rows], return_inverse=True)
    parts, counts, leaks = [], [], 0
    for batch, found in map_in_order(
        lambda b: (b, splitter.passages(b)), units.take(distinct).batches(), job.settings.workers
    ):
        parts.append(pa.array(found.texts, pa.large_string()))
        counts.append(np.bincount(found.owner, minlength=len(batch.bounds) - 1))
        leaks += found.leaking_notes
    texts, sizes = pa.concat_arrays(parts), np.concatenate(counts)
    rows, position = rows[sizes[position] > 0], position[sizes[position] > 0]
    if not len(rows):
        raise InputError(f"No sentence of the {split} split is a candidate. Add --no-cascade.")
    passages = Sequences(np.arange(len(texts), dtype=np.int32), bounds_of(sizes)).take(position)
    return Texts(texts, passages, job.truth[rows], job.weights[rows]), rows, leaks


def _shared_words(examples: Texts, patients: Array, fewest: int) -> list[str]:
    counts = Counter[str]()
    for rows in pd.Series(patients).groupby(patients).indices.values():
        counts.update(set(words_of(examples.at(examples.passages.take(rows).ids))[0]))
    return sorted(word for word, count in counts.items() if count >= fewest)


def _recurrent(job: Job, examples: Texts, rows: Array) -> Recurrent:
    train = job.settings.train
    words = _shared_words(examples, patient_keys(job.cohort.encounters)[rows], train.min_patients)
    sizes = {"embedding": 100, "hidden": 100, "dropout": 0.3}
    shape: dict[str, Any] = sizes | train.network.model_dump(include=set(sizes), exclude_none=True)
    if train.vectors:
        known, vectors = word_vectors(train.vectors, words, 0.1)
        shape["embedding"] = vectors.shape[1]
    network = Recurrent(words, len(job.labels), pooling=train.pooling, characters=train.arch == "char-lstm", **shape)
    if train.vectors:
        network.embedding.weight.data[known] = torch.from_numpy(vectors)
    return network


def _pooled_network(job: Job, examples: Texts, rows: Array) -> PooledNetwork:
    train, network = job.settings.train, None
    if train.arch in ("encoder", "setfit"):
        dropout = 0.1 if train.network.dropout is None else train.network.dropout
        network = Encoder(
            base_model(train), len(job.labels), "mean" if train.arch == "setfit" else train.pooling, dropout
        )
    made = network or _recurrent(job, examples, rows)
    made.head.bias.data.copy_(torch.from_numpy(logit(np.nanmean(job.truth[job.rows(TRAINING)], axis=0))))
    return made


def fit_text_model(job: Job) -> Fit:
    settings, train = job.settings, job.settings.train
    torch.manual_seed(train.seed)
    if train.arch == "llm":
        # Answers change with every step, so none may be kept.
        uncached = settings.model_copy(update={"llm": settings.llm.model_copy(update={"cache": None})})
        model = prompted_model(base_model(train), job.task, job.labels, uncached, "llm")
        splitter = model.splitter
    else:
        splitter = Splitter(Extractor.from_settings(settings), *settings.chunks(_CHUNK_TOKENS), "", train.clean_posts)
    (examples, rows, leaks), (selection, _, more) = (_texts(job, splitter, split) for split in (TRAINING, SELECTION))
    warn_of_leaks(leaks + more)
    schedule = text_schedule(train, len(rows))
    if train.arch == "llm":
        assert isinstance(model.judge, Prompted)
        if not isinstance(model.judge.model, LocalModel):
            raise InputError("A server cannot be fine-tuned. Name a model or its folder, or use --arch prompt.")
        model.judge.model.add_adapter(_LORA_RANK)
        learner: FineTuner = LoraTuner(model.judge, schedule, examples, selection)
    else:
        network: Any = _pooled_network(job, examples, rows)
        model = TextModel(train.arch, job.labels, splitter, network)
        learner = (SetFitTuner if train.arch == "setfit" else FineTuner)(
            network, network, schedule, examples, selection
        )
    content = array_digest(job.cohort.text_checksums, job.truth, job.weights, rows, job.rows(SELECTION))
    key = value_digest([content, splitter.extractor.fingerprint, settings.model_dump(include={"llm", "chunk_tokens"})])
    facts = run_lightning(learner, train, job.cache, key, cpu_bfloat16=train.arch in ("encoder", "setfit", "llm"))
    learner.restore_best()
    parameters = sum(parameter.numel() for parameter in learner.network.parameters())
    return Fit(model, facts | {"plan": asdict(schedule), "parameters": parameters, "leaking_notes": leaks + more})
