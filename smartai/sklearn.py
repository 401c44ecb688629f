"""smartai's models and concepts as scikit-learn estimators, for `Pipeline`, `cross_val_score` and `GridSearchCV`.

Each text is one encounter. They keep scikit-learn's conventions, so `X` is the texts and `y` the labels.
"""

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from smartai.api.options import PathLike, input_path, resolve
from smartai.api.training import TrainOptions, training_request, training_settings
from smartai.bundle import Bundle, save_bundle
from smartai.cohort.given import Tables, as_notes
from smartai.cohort.loading import read_cohort
from smartai.concept_extraction.extractor import Extractor
from smartai.config import ReadingSettings, Settings
from smartai.errors import InputError
from smartai.models.tokens.encoding import Encoded, encode_uncached
from smartai.models.tokens.features import Featurizer
from smartai.models.tokens.sequences import bags
from smartai.schema import Array, Floats
from smartai.screening import Screener
from smartai.support.archives import pack, unpacked
from smartai.training.job import prepare_job
from smartai.training.saving import held_out_scores, make_card

__all__ = ["ConceptVectorizer", "ScreeningClassifier"]

# A list, Series, array or generator of texts, or a DataFrame with one column or one named `text`.
Texts: TypeAlias = Iterable[str | None] | pd.DataFrame
_BUNDLE = "bundle"


def _notes(texts: Texts) -> pd.DataFrame:
    """A row for each text, and nothing else."""
    if isinstance(texts, str | Path):
        raise InputError("X must hold texts. Put a single note in a list.")
    if isinstance(texts, np.ndarray) and texts.ndim == 2:
        texts = pd.DataFrame(texts)
    if isinstance(texts, pd.DataFrame):
        if "text" not in texts and len(texts.columns) != 1:
            raise InputError("X must have one column of texts, or a column named 'text'.")
        texts = texts["text"] if "text" in texts else texts.iloc[:, 0]
    notes = as_notes(texts, ReadingSettings())
    assert isinstance(notes, pd.DataFrame)
    return notes[["text"]].reset_index(drop=True)


def _taking_text(tags: Tags) -> Tags:
    tags.input_tags.string = True
    tags.input_tags.two_d_array = False
    return tags


class ScreeningClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Any of smartai's methods as a classifier of texts, for two classes or for several 0/1 labels at once.

    The parameters are `train`'s. Anything else that `smartai.toml` can hold goes in `settings`. `fit` keeps a tenth of
    its rows to choose the best epoch by, and so needs at least three of each class. Scores are uncalibrated, and
    `predict` cuts them at 0.5; wrap it in `CalibratedClassifierCV` or `TunedThresholdClassifierCV` for more.
    """

    def __init__(
        self,
        arch: str = "cnn",
        *,
        task: str | None = None,
        features: str | None = None,
        vocab: PathLike | None = None,
        base: str | None = None,
        min_patients: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        network: Mapping[str, float] | None = None,
        parameters: Mapping[str, float] | None = None,
        seed: int | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.arch = arch
        self.task = task
        self.features = features
        self.vocab = vocab
        self.base = base
        self.min_patients = min_patients
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.network = network
        self.parameters = parameters
        self.seed = seed
        self.settings = settings

    def __sklearn_tags__(self) -> Tags:
        tags = _taking_text(super().__sklearn_tags__())
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        return tags

    def _label_columns(self, y: ArrayLike, rows: int) -> pd.DataFrame:
        """`y` as 0/1 columns. This also sets `classes_`."""
        values = np.asarray(y)
        if values.ndim == 0 or len(values) != rows:
            raise InputError(f"y must have a row for each of the {rows:,} texts.")
        if values.ndim == 2 and values.shape[1] > 1:
            names = [f"label_{number}" for number in range(values.shape[1])]
            # A DataFrame's own names let a language model find each label's question.
            names = list(map(str, y.columns)) if isinstance(y, pd.DataFrame) else names
            # As a forest has it. Two labels as [0, 1] would be taken by scorers for one label's two classes.
            self.classes_ = np.array([[0, 1]] * len(names))
            return pd.DataFrame(values, columns=names)
        values = values.reshape(rows)
        if pd.isna(values).any() or len(np.unique(values)) != 2:
            raise InputError("y must have two classes and no blanks, or else a 0/1 column for each label.")
        self.classes_ = np.unique(values)
        name = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else "label"
        return pd.DataFrame({name: values == self.classes_[1]}).astype(int)

    def fit(self, X: Texts, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` says whose each text is, if any patient has several. In a 2D `y`, NaN is unknown."""
        notes = _notes(X)
        labels = self._label_columns(y, len(notes))
        patients = np.arange(len(notes)) if groups is None else np.asarray(groups)
        if patients.shape != (len(notes),):
            raise InputError(f"groups must have an entry for each of the {len(notes):,} texts.")
        settings = training_settings(TrainOptions(labels=list(labels.columns)) | self.get_params(deep=False))
        ids = {"encounter_id": np.arange(len(notes))}
        tables = Tables(notes.assign(**ids), labels.assign(**ids, patient_id=patients), ReadingSettings())
        with tempfile.TemporaryDirectory() as folder:
            request = training_request(settings, tables, cache=Path(folder))
            job = prepare_job(replace(request, weak_labels=False, keeps_validation_split=False))
            if len(job.labels) != len(labels.columns):
                raise InputError("y has two columns of the same name. Rename one.")
            fit = job.fit()
            self._card = make_card(job, fit, held_out_scores(job, fit))
        self._model = fit.model
        self.screener_ = job.screener(fit.model)
        self.prevalence_ = np.nanmean(job.truth, axis=0)
        return self

    def _scores(self, X: Texts) -> Floats:
        check_is_fitted(self, "screener_")
        scores = self.screener_.raw_scores(self.screener_.read(_notes(X)))
        return np.where(np.isnan(scores), self.prevalence_, scores)

    def predict_proba(self, X: Texts) -> Floats:
        """A column for each class, or for each label. A blank text gets the prevalence that `fit` saw."""
        scores = self._scores(X)
        return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores

    def predict(self, X: Texts) -> Array:
        """The likelier class, or a 0/1 column for each label."""
        flags = (self._scores(X) > 0.5).astype(int)
        return np.asarray(self.classes_[flags[:, 0]]) if flags.shape[1] == 1 else flags

    def __getstate__(self) -> dict[str, object]:
        """A fitted model holds locks and compiled tables, so it is pickled as its bundle."""
        state = dict(super().__getstate__())
        if "screener_" in state:
            del state["screener_"], state["_model"]
            with tempfile.TemporaryDirectory() as folder:
                save_bundle(Path(folder, _BUNDLE), self._card, self._model)
                state["_packed_bundle"] = pack({_BUNDLE: Path(folder, _BUNDLE)})
        return state

    def __setstate__(self, state: dict[str, object]) -> None:
        packed = state.pop("_packed_bundle", None)
        super().__setstate__(state)
        if isinstance(packed, bytes):
            llm = (self.settings or Settings()).llm
            bundle = Bundle(unpacked(packed, owner=self) / _BUNDLE)
            self._model = bundle.model(llm)
            self.screener_ = Screener.load(bundle, Settings(llm=llm))


class ConceptVectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Counts of each text's concepts, as `CountVectorizer` gives counts of its words.

    With `assertion_in_token`, "denies heroin" and "uses heroin" are different features. `features` may also be `words`
    or `cuis+words`. A feature is kept if `min_df` texts have it, and `binary` gives presence in place of counts. AUDIT
    and DAST scores in the text are left out, since labels are made from them.
    """

    def __init__(
        self,
        *,
        features: str = "cuis",
        assertion_in_token: bool = True,
        min_df: int = 1,
        binary: bool = False,
        vocab: PathLike | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.features = features
        self.assertion_in_token = assertion_in_token
        self.min_df = min_df
        self.binary = binary
        self.vocab = vocab
        self.settings = settings

    def __sklearn_tags__(self) -> Tags:
        return _taking_text(super().__sklearn_tags__())

    @cached_property
    def _featurizer(self) -> Featurizer:
        if self.features not in ("cuis", "words", "cuis+words"):
            raise InputError("features must be cuis, words or cuis+words.")
        site = resolve({"settings": self.settings}, vocab=input_path(self.vocab, "vocab")).extraction
        return Featurizer(Extractor.from_settings(site), self.features, self.assertion_in_token)

    def _encoded(self, X: Texts) -> Encoded:
        cohort = read_cohort(_notes(X), None, ReadingSettings(), None)
        return encode_uncached(cohort, self._featurizer, self.settings.workers if self.settings else None)

    def _matrix(self, encoded: Encoded) -> sparse.csr_matrix:
        columns = np.array([self.vocabulary_.get(name, -1) for name in encoded.names], int)
        known = encoded.sequences.take(codes=columns)
        bag, counts = bags(known, len(self.vocabulary_))
        values = np.ones(len(counts), np.int64) if self.binary else counts.astype(np.int64)
        matrix = sparse.csr_matrix((values, bag.ids, bag.bounds), shape=(len(bag.lengths), len(self.vocabulary_)))
        matrix.sort_indices()
        return matrix

    def fit_transform(self, X: Texts, y: ArrayLike | None = None) -> sparse.csr_matrix:
        """The same as `fit` and then `transform`, reading each text once."""
        if not isinstance(self.min_df, int | np.integer) or self.min_df < 1:
            raise InputError("min_df must be a whole number of texts, 1 or more.")
        self.__dict__.pop("_featurizer", None)  # its parameters may have been set since the last fit
        encoded = self._encoded(X)
        distinct, _ = bags(encoded.sequences, len(encoded.names))
        texts_with = np.bincount(distinct.ids, minlength=len(encoded.names))
        kept = sorted(name for name, count in zip(encoded.names, texts_with, strict=True) if count >= self.min_df)
        if not kept:
            raise InputError(f"No feature is in {self.min_df} of the texts. Lower min_df, or try features='words'.")
        self.vocabulary_ = {name: column for column, name in enumerate(kept)}
        return self._matrix(encoded)

    def fit(self, X: Texts, y: ArrayLike | None = None) -> Self:
        """Learn `vocabulary_`, which has each feature's column."""
        self.fit_transform(X)
        return self

    def transform(self, X: Texts) -> sparse.csr_matrix:
        """A sparse matrix, with a row for each text. Features that `fit` did not see are left out."""
        check_is_fitted(self, "vocabulary_")
        return self._matrix(self._encoded(X))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Each column's token, such as `C0011892|negated`."""
        check_is_fitted(self, "vocabulary_")
        return np.array(list(self.vocabulary_), object)

    def display_names(self) -> list[str]:
        """Each column as a reader would name it, such as `Heroin (negated)`."""
        return self._featurizer.display_names(list(self.get_feature_names_out()))

    def __getstate__(self) -> dict[str, object]:
        """The extractor is opened again when it is next needed."""
        return {name: value for name, value in super().__getstate__().items() if name != "_featurizer"}
