import os
import sys
from pathlib import Path

import pandas as pd
import pytest

from smartai import Screener, Settings
from smartai import spark as on_spark
from tests.conftest import ROOT

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
    "ignore::FutureWarning",
    "ignore::DeprecationWarning",
)


@pytest.fixture(scope="module")
def cluster():
    import pyspark

    os.environ.update(
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=sys.executable,
    )
    builder = pyspark.sql.SparkSession.builder.master("local-cluster[2,1,1024]")
    session = builder.config(
        map={"spark.ui.enabled": False, "spark.sql.shuffle.partitions": 4, "spark.sql.adaptive.enabled": False}
    ).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def tables(cluster, trained):
    read = cluster.read.options(header=True, multiLine=True, escape='"').csv
    notes = read(str(trained / "notes.csv")).where("encounter_id not like '%0'").repartition(3)
    return notes, read(str(trained / "encounters.csv"))


def local(frame):
    return frame.toArrow().to_pandas()


def same(ours, theirs, keys):
    ours, theirs = (frame.sort_values(keys, ignore_index=True) for frame in (ours, theirs))
    flags = {name: float for name in ours.columns if name.endswith("_flag")}
    pd.testing.assert_frame_equal(ours.astype(flags), theirs.astype(flags), check_dtype=False, atol=1e-6)


def test_a_model_and_rules_score_as_on_one_machine(cluster, tables, trained):
    frames = list(map(local, tables))
    scores = local(on_spark.screen(*tables, model=trained / "runs/cnn"))
    same(scores, Screener.load(trained / "runs/cnn").screen(*frames), "encounter_id")
    assert (scores.status == "not_scored").sum() == 400
    same(local(on_spark.screen(*tables, task="oud")), Screener.from_rules("oud").screen(*frames), "encounter_id")
    assert cluster.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3  # the driver and two executors


def test_extraction_with_a_sites_files(tables):
    from smartai import Extractor

    settings = Settings(
        lexicons=[ROOT / "concept_extraction/site-lexicon.toml"], rules=[ROOT / "concept_extraction/site-rules.toml"]
    )
    notes = tables[0].where("encounter_id like '%11'")
    same(
        local(on_spark.extract(notes, settings=settings)),
        Extractor.from_settings(settings).extract(local(notes)),
        ["note_id", "start"],
    )


def test_a_cancellation_in_another_partition_withdraws_its_note(cluster):
    rows = [("e", "1", "heroin", "0"), ("e", "2", "cocaine", "0"), ("e", "1", "", "1")]
    notes = cluster.createDataFrame(rows, ["encounter_id", "note_id", "text", "cancelled"]).repartition(3)
    assert local(on_spark.extract(notes)).text.tolist() == ["cocaine"]
