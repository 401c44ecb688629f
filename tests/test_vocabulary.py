import re
from pathlib import Path

import pandas as pd
import pytest

from smartai import Extractor
from smartai.concept_extraction.vocabulary import Vocabulary
from tests.conftest import ROOT, invoke
from tests.umls_files import mrconso_line, mrsty_line

TERMS = [
    mrconso_line("C9000001", "Xylazine"),
    mrconso_line("C9000002", "Cocaine-induced vasculitis"),
    mrconso_line("C9000004", "Frozen shoulder", status="S"),
    mrconso_line("C9000003", "frozen shoulder", status="S", source="NCI"),
    mrconso_line("C9000005", "Epaule", language="FRE"),
    mrconso_line("C9000006", "Dropsy", suppress="O"),
    mrconso_line("C9000007", "Elephant"),
    mrconso_line("C9000008", "Untyped thing"),
    mrconso_line("C9000009", "ALL"),
    mrconso_line("C9000010", "Ice"),
    mrconso_line("C9000011", "Paint thinner"),
]
SEMANTIC_TYPES = {
    "C9000001": "T121",
    "C9000002": "T047",
    "C9000003": "T047",
    "C9000004": "T047",
    "C9000005": "T047",
    "C9000006": "T047",
    "C9000007": "T015",  # a mammal, which is not among the clinical types
    "C9000009": "T191",
    "C9000010": "T197",
    "C9000011": "T131",
}
TEXT = (
    "Xylazine, cocaine induced vasculitis, frozen shoulder, epaule, dropsy, elephant, untyped thing, all, ALL. "
    "Ice, paint thinner"
)


@pytest.fixture(scope="module")
def umls(tmp_path_factory):
    release = tmp_path_factory.mktemp("umls")
    (release / "META").mkdir()
    (release / "META/MRCONSO.RRF").write_text("".join(TERMS))
    (release / "META/MRSTY.RRF").write_text("".join(mrsty_line(cui, tui) for cui, tui in SEMANTIC_TYPES.items()))
    return release


@pytest.fixture(scope="module")
def from_umls(umls, tmp_path_factory):
    """The folder of a vocabulary built from that release."""
    folder = tmp_path_factory.mktemp("built") / "vocabulary"
    assert invoke("vocab", "build", "--umls", umls, "--out", folder) == 0
    return folder


def found(folder, text):
    return Extractor(Vocabulary.load(Path(folder))).extract([text])


def test_umls_is_filtered_and_merged_with_the_lexicon(from_umls):
    assert found(from_umls, TEXT)[["text", "cui", "substance"]].to_numpy().tolist() == [
        ["Xylazine", "C9000001", "sedative"],
        ["cocaine induced vasculitis", "C9000002", "stimulant"],
        ["frozen shoulder", "C9000003", ""],
        ["ALL", "C9000009", ""],
        ["paint thinner", "C9000011", ""],
    ]


def test_slang_takes_the_cui_that_umls_gives_its_drug(from_umls):
    assert found(from_umls, "tranq").cui.tolist() == ["C9000001"]


def test_a_vocabulary_from_umls_is_marked_as_licensed(from_umls):
    assert Vocabulary.load(from_umls).licensed


def test_rows_that_are_left_out_are_counted(smartai, umls):
    assert "1 rows whose CUI is missing from MRSTY" in smartai("vocab", "build", "--umls", umls, "--out", "v").err


def test_the_subset_recipe_filters_by_source(smartai, umls):
    smartai("vocab", "build", "--umls", umls, "--config", ROOT / "concept_extraction/umls-subset.toml", "--out", "v")
    assert found("v", "frozen shoulder").cui.tolist() == ["C9000004"]


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_a_table_alone_in_any_row_order(smartai, order):
    table = pd.DataFrame({"Term": ["sore knee", "sore knee", "sore"], "CUI": ["X2", "X1", "X3"]})
    table.iloc[order].to_csv("terms.tsv", sep="\t", index=False)
    smartai("vocab", "build", "--table", "terms.tsv", "--no-builtin", "--out", "v")
    assert found("v", "No sore knee or heroin")[["cui", "negated"]].to_numpy().tolist() == [["X1", True]]


def test_building_with_no_imports_reads_as_the_builtin_lexicon_does(smartai, extractor, trained):
    smartai("vocab", "build", "--out", "v")
    text = "\n".join(pd.read_csv(trained / "notes.csv", nrows=2000).text)
    pd.testing.assert_frame_equal(found("v", text), extractor.extract([text]), check_dtype=False)


def test_real_format_samples(smartai, shared):
    sources = ["--umls", shared / "data/formats/rrf_mesh", "--obo", shared / "data/vocabulary/symp.obo"]
    smartai("vocab", "build", *sources, "--no-builtin", "--out", "v")
    assert found("v", "1,2-dipalmitoylphosphatidylcholine and epistaxis").cui.tolist() == ["C0000039", "C0014591"]


@pytest.mark.parametrize("name", ["keys.npy", "values.npy", "concepts.arrow", "vocabulary.json"])
@pytest.mark.parametrize("damage", ["empty", "flip"])
def test_a_damaged_vocabulary_fails_loudly(smartai, refused, name, damage):
    smartai("vocab", "build", "--out", "v")
    Path("notes.csv").write_text("text\nheroin\n")
    content = bytearray(Path("v", name).read_bytes())
    content[len(content) // 2] ^= 1
    Path("v", name).write_bytes(b"" if damage == "empty" else content)
    assert "damaged" in refused("extract", "notes.csv", "--vocab", "v", "--out", "m.csv")


def test_every_cui_is_attested(shared, extractor):
    tables = [pd.read_csv(path, sep="\t", quoting=3) for path in (shared / "data/vocabulary").glob("*.tsv.gz")]
    ours = {cui for cui in extractor.vocabulary.concepts["cui"].to_pylist() if not cui.startswith("LOCAL:")}
    assert len(ours) > 300
    assert all(re.fullmatch(r"C\d{7}", cui) for cui in ours)
    assert ours <= set(pd.concat(tables).cui)


def test_no_two_concepts_share_an_id(extractor):
    assert extractor.vocabulary.concepts.to_pandas().groupby("cui").name.nunique().max() == 1


@pytest.fixture
def lexicon_added_since_building(smartai):
    Path("notes.csv").write_text("text\nTook scramble caps and heroin\n")
    smartai("vocab", "build", "--out", "v")
    Path("smartai.toml").write_text(f"vocab = 'v'\nlexicons = ['{ROOT}/concept_extraction/site-lexicon.toml']")


def test_a_vocabulary_built_before_a_site_lexicon_is_refused(lexicon_added_since_building, refused):
    assert "vocab build` again" in refused("extract", "notes.csv", "--out", "m.csv")


@pytest.mark.parametrize(
    ("options", "expected"), [([], ["scramble caps", "heroin"]), (["--no-builtin"], ["scramble caps"])]
)
def test_building_again_takes_in_a_site_lexicon(lexicon_added_since_building, smartai, options, expected):
    smartai("vocab", "build", *options, "--out", "v")
    smartai("extract", "notes.csv", "--out", "m.csv")
    assert pd.read_csv("m.csv").text.tolist() == expected
