"""Settings: `smartai.toml`, a recipe laid over it, and options over both."""

import codecs
from datetime import date
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, ValidationInfo
from pydantic import field_validator as validates

from smartai.data_files import Strict, merged, read_toml, validated

CONFIG_NAME = "smartai.toml"


def _beside_its_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _url_or_location(text: str, info: ValidationInfo) -> str:
    return text if "://" in text else str(_beside_its_file(Path(text), info))


Location = Annotated[Path, AfterValidator(_beside_its_file)]
Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
Port = Annotated[int, Field(ge=0, le=65535)]
Share = Annotated[float, Field(ge=0, le=1)]
Networks = Literal["logreg", "bow", "dan", "cnn", "transformer"]
Estimators = Literal["svm", "knn", "forest", "tree", "naive-bayes", "adaboost", "xgboost"]
Architecture = Literal[Networks, Estimators, "bilstm", "char-lstm", "encoder", "setfit", "llm", "prompt"]
NETWORKS, ESTIMATORS = get_args(Networks), get_args(Estimators)
Prompting = Literal["zero-shot", "few-shot", "guideline", "retrieval"]
SourceKind = Literal["table", "clarity", "omop", "mimic3", "mimic4", "fhir", "hl7", "text", "xmi", "xmi-text", "cuis"]
Features = Literal["cuis", "words", "cuis+words", "rules"]


class VocabSettings(Strict):
    """Which rows of a UMLS release `vocab build` keeps."""

    sources: list[str] = []
    semantic_types: list[str] | None = None
    languages: list[str] = ["ENG"]
    keep_suppressed: bool = False


class NetworkSettings(Strict):
    """Sizes left unset are chosen to suit the architecture and the data."""

    embedding: Count | None = None
    filters: Count | None = None
    hidden: Count | None = None
    layers: Count | None = None
    heads: Count | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None


class TrainSettings(Strict):
    arch: Architecture = "cnn"
    features: Features = "cuis"
    base: str | None = None
    vectors: Location | None = None
    pooling: Literal["attention", "mean"] = "attention"
    clean_posts: bool = False
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    assertion_in_token: bool = True
    max_tokens: Count | None = None
    min_patients: Count = 10
    aux: Literal["icd"] | None = None
    primary_weight: Share = 0.8
    init: Location | None = None
    validate_from: date | None = None
    epochs: Count | None = None
    patience: Count = 8
    batch_size: Count | None = None
    learning_rate: Positive | None = None
    weight_decay: Annotated[float, Field(ge=0)] | None = None
    token_dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    average_weights: bool = True
    partial_charts: bool = True
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"
    devices: Count | None = None
    precision: Literal["auto", "float32"] = "auto"
    network: NetworkSettings = NetworkSettings()


class LanguageSettings(Strict):
    """How a language model is prompted and reached. `location` is where a run's model is now, if it has moved."""

    prompt: Prompting | None = None
    cascade: bool | None = None
    questions: dict[str, str] = {}
    guideline: list[str] = []
    examples: list[dict[str, Any]] = []
    retrieved: Count = 3
    reasons: bool = False
    location: str | None = None
    model: str | None = None
    allow_host: str | None = None
    concurrency: Count = 8
    timeout: Positive = 120
    retries: Annotated[int, Field(ge=0)] = 3
    cache: Location | None = None


class Range(Strict):
    low: int | float
    high: int | float
    log: bool = False


class TuneSettings(Strict):
    trials: Count = 20
    sampler: Literal["random", "tpe"] = "random"
    storage: str | None = None
    space: dict[str, Range | list[int | float]] = {}


class ThresholdPolicy(Strict):
    """How a label's threshold is chosen. `value` is the target, the alerts per 1,000 or the threshold."""

    policy: Literal["f1", "youden", "balanced", "sensitivity", "ppv", "budget", "fixed", "off"] = "f1"
    value: Annotated[float, Field(gt=0, le=1000)] | None = Field(default=None, validate_default=True)

    @validates("value")
    @classmethod
    def _suits_policy(cls, value: float | None, info: ValidationInfo) -> float | None:
        policy = info.data.get("policy")
        if (policy in ("sensitivity", "ppv", "budget", "fixed")) != (value is not None):
            raise ValueError(f"the policy '{policy}' {'needs a' if value is None else 'takes no'} value")
        if value is not None and policy != "budget" and value > 1:
            raise ValueError(f"the policy '{policy}' takes a value between 0 and 1")
        return value


class CalibrationSettings(Strict):
    method: Literal["isotonic", "logistic"] = "isotonic"
    threshold: ThresholdPolicy = ThresholdPolicy()
    labels: dict[str, ThresholdPolicy] = {}


class FairnessSettings(Strict):
    by: list[str] = []
    named_in_report: list[str] = []
    reference: dict[str, str] = {}
    age_bands: list[Count] = [18, 45]
    mitigate: Literal["recalibrate", "thresholds"] | None = None
    mitigate_by: str = "race_ethnicity"


class ServiceSettings(Strict):
    host: str = "127.0.0.1"
    port: Port = 8000
    mllp_port: Port = 2575
    store: Annotated[str, AfterValidator(_url_or_location)] = "smartai.db"
    alerts: bool = False
    certificate: Location | None = None
    private_key: Location | None = None
    client_ca: Location | None = None
    allow: list[Annotated[str, AfterValidator(lambda text: str(ip_network(text)))]] = []
    public_url: str | None = None
    jwks: Location | None = None
    issuers: list[str] = []
    identifier_system: str | None = None
    retention_days: Positive = 30
    silence_minutes: Positive = 15
    max_bytes: Count = 20_000_000
    max_rate: Count = 5000
    idle_seconds: Positive = 600


class Settings(Strict):
    """Everything that `smartai.toml` can hold."""

    notes: Location | None = None
    encounters: Location | None = None
    source: SourceKind | None = None
    database: str | None = None
    chunk_separator: str = ""
    task: str = "misuse"
    labels: list[str] = []
    weak_labels: Literal["icd"] | None = None
    columns: dict[str, str] = {}
    encoding: str | None = None
    timezone: str | None = None
    date_order: Literal["month-first", "day-first"] | None = None
    window_hours: Positive | None = None
    blank_time: Literal["refuse", "include", "exclude"] = "refuse"
    date_only: Literal["refuse", "start-of-day", "end-of-day"] = "refuse"
    vocab: Location | None = None
    lexicons: list[Location] = []
    rules: list[Location] = []
    chunk_tokens: Annotated[int, Field(ge=10)] | None = None
    workers: Count | None = None
    runs: Location = Path("runs")
    bootstrap: Annotated[int, Field(ge=100)] = 1000
    smallest_count: Count = 11
    umls: VocabSettings = VocabSettings()
    train: TrainSettings = TrainSettings()
    llm: LanguageSettings = LanguageSettings()
    tune: TuneSettings = TuneSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    fairness: FairnessSettings = FairnessSettings()
    service: ServiceSettings = ServiceSettings()

    def chunks(self, default: int) -> tuple[int, int]:
        """The size of a chunk, and its overlap."""
        size = self.chunk_tokens or default
        return size, size // 10

    @validates("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (ZoneInfoNotFoundError, OSError, ValueError):
            raise ValueError("use an IANA name such as America/Chicago") from None

    @validates("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError("use a name such as utf-8 or cp1252") from None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _file_values(path: Path) -> dict[str, Any]:
    return validated(Settings, read_toml(path), str(path), path.parent).model_dump(exclude_unset=True)


def load_settings(config: Path | None = None, **options: Any) -> Settings:
    """The folder's `smartai.toml`, then `config`, then `options`.

    A `config` that names its own notes is a whole project, and stands alone.
    """
    values = _file_values(config) if config else {}
    if "notes" in values and config:
        values.setdefault("runs", config.parent / "runs")
    elif Path(CONFIG_NAME).exists():
        values = merged(_file_values(Path(CONFIG_NAME)), values)
    other_notes = options.get("notes")
    if other_notes and values.get("notes") and Path(other_notes).resolve() != values["notes"].resolve():
        # The project's encounters describe the project's notes only.
        values.pop("encounters", None)
        values.pop("source", None)
    return validated(Settings, merged(values, options), "options")
