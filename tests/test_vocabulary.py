import re
from pathlib import Path

import pandas as pd
import pytest

from smartai import Extractor
from smartai.concept_extraction.vocabulary import Vocabulary
from tests.conftest import ROOT

ROWS = [
    ("C9000001", "ENG", "P", "MSH", "Xylazine", "N", "T121"),
    ("C9000002", "ENG", "P", "MSH", "Cocaine-induced vasculitis", "N", "T047"),
    ("C9000004", "ENG", "S", "MSH", "Frozen shoulder", "N", "T047"),
    ("C9000003", "ENG", "S", "NCI", "frozen shoulder", "N", "T047"),
    ("C9000005", "FRE", "P", "MSH", "Epaule", "N", "T047"),
    ("C9000006", "ENG", "P", "MSH", "Dropsy", "O", "T047"),
    ("C9000007", "ENG", "P", "MSH", "Elephant", "N", "T015"),
    ("C9000008", "ENG", "P", "MSH", "Untyped thing", "N", None),
    ("C9000009", "ENG", "P", "MSH", "ALL", "N", "T191"),
    ("C9000010", "ENG", "P", "MSH", "Ice", "N", "T197"),
    ("C9000011", "ENG", "P", "MSH", "Paint thinner", "N", "T131"),
]
TEXT = (
    "Xylazine, cocaine induced vasculitis, frozen shoulder, epaule, dropsy, elephant, untyped thing, all, ALL. "
    "Ice, paint thinner"
)


@pytest.fixture
def umls(tmp_path):
    folder = tmp_path / "umls/META"
    folder.mkdir(parents=True)
    lines = [
        f"{c}|{lang}|{ts}|L1|PF|S1|Y|A1||||{sab}|PT|D1|{term}|0|{sup}||\n" for c, lang, ts, sab, term, sup, _ in ROWS
    ]
    (folder / "MRCONSO.RRF").write_text("".join(lines))
    (folder / "MRSTY.RRF").write_text("".join(f"{row[0]}|{row[6]}|A|Type|AT1||\n" for row in ROWS if row[6]))
    return folder.parent


def found(folder, text):
    return Extractor(Vocabulary.load(Path(folder))).extract([text])


def test_umls_is_filtered_merged_and_counted(smartai, umls):
    assert "1 rows whose CUI is missing from MRSTY" in smartai("vocab", "build", "--umls", umls, "--out", "v").err
    assert found("v", TEXT)[["text", "cui", "substance"]].to_numpy().tolist() == [
        ["Xylazine", "C9000001", "sedative"],
        ["cocaine induced vasculitis", "C9000002", "stimulant"],
        ["frozen shoulder", "C9000003", ""],
        ["ALL", "C9000009", ""],
        ["paint thinner", "C9000011", ""],
    ]
    assert found("v", "tranq").cui.tolist() == ["C9000001"]
    assert Vocabulary.load(Path("v")).licensed


def test_the_subset_recipe_filters_by_source(smartai, umls):
    smartai("vocab", "build", "--umls", umls, "--config", ROOT / "concept_extraction/umls-subset.toml", "--out", "v")
    assert found("v", "frozen shoulder").cui.tolist() == ["C9000004"]


def test_a_table_alone_in_any_row_order(smartai):
    table = pd.DataFrame({"Term": ["sore knee", "sore knee", "sore"], "CUI": ["X2", "X1", "X3"]})
    for name, rows in (("a", table), ("b", table[::-1])):
        rows.to_csv(f"{name}.tsv", sep="\t", index=False)
        smartai("vocab", "build", "--table", f"{name}.tsv", "--no-builtin", "--out", name)
        assert found(name, "No sore knee or heroin")[["cui", "negated"]].to_numpy().tolist() == [["X1", True]]


def test_building_with_no_imports_reads_as_the_builtin_lexicon_does(smartai, extractor, trained):
    smartai("vocab", "build", "--out", "v")
    text = "\n".join(pd.read_csv(trained / "notes.csv", nrows=2000).text)
    pd.testing.assert_frame_equal(found("v", text), extractor.extract([text]), check_dtype=False)


def test_real_format_samples(smartai, shared):
    data = shared / "data"
    smartai(
        "vocab",
        "build",
        "--umls",
        data / "formats/rrf_mesh",
        "--obo",
        data / "vocabulary/symp.obo",
        "--no-builtin",
        "--out",
        "v",
    )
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


def test_a_vocabulary_built_before_a_site_lexicon_is_refused(smartai, refused):
    Path("notes.csv").write_text("text\nTook scramble caps and heroin\n")
    smartai("vocab", "build", "--out", "v")
    Path("smartai.toml").write_text(f"vocab = 'v'\nlexicons = ['{ROOT}/concept_extraction/site-lexicon.toml']")
    assert "vocab build` again" in refused("extract", "notes.csv", "--out", "m.csv")
    for options, expected in (([], ["scramble caps", "heroin"]), (["--no-builtin"], ["scramble caps"])):
        smartai("vocab", "build", *options, "--out", "v")
        smartai("extract", "notes.csv", "--out", "m.csv")
        assert pd.read_csv("m.csv").text.tolist() == expected
