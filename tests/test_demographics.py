import pytest

from smartai import InputError
from smartai.cohort.demographics import (
    BLACK,
    HISPANIC,
    OTHER,
    UNKNOWN,
    WHITE,
    age_groups,
    race_ethnicity_groups,
    sex_groups,
)
from tests.reading import encounter_sheet

HISPANIC_SPELLINGS = [
    "Hispanic, not otherwise specified",
    "Hispanic, not specified",
    "Hispanic, unknown origin",
    "Hispanic, NOS",
    "Hispanic, non-white",
    "Hispanic, not Mexican",
    "Hispanic, no race given",
    "Non-White Hispanic",
    "Non-Mexican Hispanic",
    "Unknown race, Hispanic",
    "Hispanic: Yes",
    "Hispanic: Yes, race unknown",
    "Latinx",
    # US census
    "Yes, Mexican, Mexican Am., Chicano",
    "Yes, another Hispanic, Latino, or Spanish origin",
    # CDC
    "2135-2",
    "2161-8",
    "2184-0",
    "Salvadoran",
    "Guatemalan",
    "Colombian",
    "Spaniard",
    "Central American",
    # Epic
    "Another Hispanic, Latino/a, or Spanish origin",
    # MIMIC
    "HISPANIC/LATINO - CENTRAL AMERICAN (OTHER)",
    "HISPANIC OR LATINO",
    "SOUTH AMERICAN",
    # NAACCR
    "Spanish, NOS; Hispanic, NOS; Latino, NOS",
    "South or Central American (except Brazil)",
    "Other specified Spanish/Hispanic origin (includes European; excludes Dominican Republic)",
    "Spanish surname only",
    "Dominican Republic",
    # OMOP
    "38003563",
    # Connecticut's medical examiner
    "Other Spanish/Hispanic/Latino",
    "Puerto Rican",
    "Cuban",
]
NOT_HISPANIC_SPELLINGS = [
    "Not Hispanic or Latino",
    "No, not of Hispanic, Latino, or Spanish origin",
    "Not Hispanic, Latino/a, or Spanish origin",
    "Not Spanish/Hispanic/Latino",
    "Non-Spanish; non-Hispanic",
    "Neither Hispanic nor Latino",
    "NOT_HISPANIC_OR_LATINO",
    "NonHispanic",
    "Non–Hispanic",
    "Hispanic: No",
    "Hispanic or Latino origin? No",
    "Hispanic - N",
    "2186-5",
    "38003564",
]
UNKNOWN_SPELLINGS = [
    "Unknown whether Hispanic",
    "Unknown whether Spanish or not",
    "Unknown if of Hispanic origin",
    "Hispanic: Unknown",
    "Hispanic origin not stated",
    "Patient Refused",
    "Choose not to disclose",
    "I don't know",
    "PATIENT DECLINED TO ANSWER",
    "UNABLE TO OBTAIN",
    "UNKNOWN/NOT SPECIFIED",
    "No matching concept",
    "ASKU",
    "-",
    "",
]
RACES = {
    WHITE: [
        "White or Caucasian",
        "White, non-Hispanic",
        "White alone, not Hispanic or Latino",
        "White, not of Hispanic origin",
        "White, unknown whether Hispanic",
        "White, not specified",
        "Non-Hispanic White",
        "WHITE - BRAZILIAN",
        "Irish",
        "NHW",
        "2106-3",
        "2108-9",
        "8527",
    ],
    BLACK: [
        "Black/African American",
        "Black or African-American",
        "Black, not Hispanic",
        "Black, non-white",
        "Black, West Indian",
        "BLACK/CAPE VERDEAN",
        "Haitian",
        "Dominica Islander",
        "2054-5",
        "2071-9",
        "8516",
    ],
    OTHER: [
        "Non-White",
        "Not Black or African American",
        "Neither White nor Black",
        "Non-Hispanic, non-white",
        "White, Asian",
        "White, Black",
        "Mixed White and Black Caribbean",
        "Asian/Indian",
        "Asian, not specified",
        "Native American, Other",
        "American Indian/Alaska Native",
        "Native Hawaiian/Pacific Islander",
        "MULTIPLE RACE/ETHNICITY",
        "2028-9",
    ],
}
# Alone in an ethnicity column, these do not say that the column holds race.
OTHER_RACES = [
    "Other",
    "Some other race",
    "Non-Hispanic Other",
    "Chinese",
    "Hawaiian",
    "Middle Eastern or North African",
    "Blackfeet",
    "White Mountain Apache",
    "Pamunkey",
    "2131-1",
]


def one_person(**cells):
    return race_ethnicity_groups(encounter_sheet(**{column: [cell] for column, cell in cells.items()}))


def group_of(**cells):
    return one_person(**cells).groups[0]


@pytest.mark.parametrize("spelling", HISPANIC_SPELLINGS)
def test_hispanic_ethnicity_comes_before_race(spelling):
    person = one_person(race="White", ethnicity=spelling)
    assert person.groups[0] == HISPANIC
    assert not person.by_race_alone[0]


@pytest.mark.parametrize("spelling", HISPANIC_SPELLINGS)
@pytest.mark.parametrize("column", ["race", "race_ethnicity"])
def test_hispanic_is_read_from_a_column_of_race(column, spelling):
    assert group_of(**{column: spelling}) == HISPANIC


@pytest.mark.parametrize("spelling", NOT_HISPANIC_SPELLINGS)
def test_a_denial_leaves_the_group_to_race(spelling):
    person = one_person(race="White", ethnicity=spelling)
    assert person.groups[0] == WHITE
    assert not person.by_race_alone[0]


@pytest.mark.parametrize("spelling", NOT_HISPANIC_SPELLINGS)
def test_a_denial_with_no_race_is_unknown(spelling):
    assert group_of(race_ethnicity=spelling) == UNKNOWN


@pytest.mark.parametrize("spelling", UNKNOWN_SPELLINGS)
def test_race_alone_decides_when_ethnicity_is_unknown(spelling):
    person = one_person(race="White", ethnicity=spelling)
    assert person.groups[0] == WHITE
    assert person.by_race_alone[0]


@pytest.mark.parametrize("spelling", UNKNOWN_SPELLINGS)
@pytest.mark.parametrize("column", ["race", "race_ethnicity"])
def test_an_unknown_race_is_an_unknown_group(column, spelling):
    assert group_of(**{column: spelling}) == UNKNOWN


@pytest.mark.parametrize(("group", "spelling"), [(group, spelling) for group in RACES for spelling in RACES[group]])
@pytest.mark.parametrize("column", ["race", "race_ethnicity", "ethnicity"])
def test_race_is_read_from_any_column(column, group, spelling):
    assert group_of(**{column: spelling}) == group


@pytest.mark.parametrize("spelling", OTHER_RACES)
def test_a_race_with_no_group_of_its_own_is_other(spelling):
    assert group_of(race=spelling) == OTHER


@pytest.mark.parametrize(("answer", "group"), [("Y", HISPANIC), ("1", HISPANIC), ("N", WHITE), ("0", WHITE)])
def test_ethnicity_may_be_yes_or_no(answer, group):
    person = one_person(race="White", ethnicity=answer)
    assert person.groups[0] == group
    assert not person.by_race_alone[0]


@pytest.mark.parametrize("column", ["race", "ethnicity", "race_ethnicity"])
def test_a_bare_code_is_refused(column):
    with pytest.raises(InputError, match=f"column '{column}': '2' is a code"):
        group_of(**{column: "2"})


def test_each_row_of_a_table_gets_its_own_group():
    people = race_ethnicity_groups(
        encounter_sheet(
            race=["Black", "Black or African American", "WHITE", "Declined", "White, Asian"],
            ethnicity=["", "Not Spanish/Hispanic/Latino", "Puerto Rican", "", "Non-Hispanic"],
        )
    )
    assert people.groups.tolist() == ["Non-Hispanic Black", "Non-Hispanic Black", "Hispanic", "Unknown", "Other"]
    assert people.by_race_alone.tolist() == [True, False, False, False, False]


def test_ages_fall_into_bands():
    people = encounter_sheet(age=["17", "44,5", "90+", "", "45"])
    assert age_groups(people, [18, 45]).tolist() == ["0-17", "18-44", "45+", "Unknown", "45+"]


def test_spellings_of_sex_merge():
    people = encounter_sheet(sex=["f", "Female.", "MALE", "M", "nonbinary", "", "U"])
    assert sex_groups(people).tolist() == ["Female", "Female", "Male", "Male", "Other", "Unknown", "Unknown"]
