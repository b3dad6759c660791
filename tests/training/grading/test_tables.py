from collections import defaultdict

import pytest

from training.grading.details import details
from training.grading.tables import grade

PERSON = {
    "birth_year": 1867,
    "birth_date": "1867-11-07",
    "death_year": 1934,
    "death_date": "1934-07-04",
}
PERSON |= {"birthplace": "Vendel", "birthplace_confirmed": True, "country": "Orland"}
FILM = {"year": 1994, "directors": ["Carl Benes"], "cast": ["Ida Brook", "Petra Lind"]}
BOOK = {"year": 1961, "author": "Irene V. Moss"}


def test_names_dates_and_quantities_are_found_and_the_subject_is_not():
    text = (
        '1. In Paris, Ada Quill wrote "The Glass Orchard" on 7 November 1867 [2].\n'
        "2. Critics paid $29, or 20%, for 2 to 3 days at the University of Vendel."
    )
    found = [text[start:end] for start, end in details(text, "Who is Ada Quill?")]
    assert found == [
        "Paris",
        "The Glass Orchard",
        "7 November",
        "1867",
        "$29",
        "20%",
        "2 to 3 days",
        "University of Vendel",
    ]


@pytest.mark.parametrize(
    ("table", "facts", "reply", "expected"),
    [
        (
            "people",
            PERSON,
            "Ada (November 7, 1867 – July 5, 1935) wrote.",
            {"November 7": True, "1867": True, "July 5": False, "1935": False},
        ),
        (
            "people",
            PERSON,
            "She was born in 1868 in Bergen, Norway. She won in 1903 and died in 1934.",
            {"1868": False, "Bergen": False, "1934": True},
        ),
        ("people", PERSON, "Her son was born in 1900. Ada (1867-1934) lived.", {"1867-1934": True}),
        ("people", PERSON, "She was born in 18", {}),
        (
            "films",
            FILM,
            "It is a 1995 film directed by Carl Benes and starring "
            "Ida Brook as Ann Lee, Tom Rudd, and Petra Lind.",
            {
                "1995": False,
                "Carl Benes": True,
                "Ida Brook": True,
                "Tom Rudd": False,
                "Petra Lind": True,
            },
        ),
        (
            "books",
            BOOK,
            "It is a novel by American author Irene Moss, published in 1962 and set in 1850.",
            {"Irene Moss": True, "1962": False},
        ),
    ],
)
def test_only_details_whose_role_is_plain_are_graded(table, facts, reply, expected):
    graded = grade(table, defaultdict(lambda: None, facts), "Tell me about Ada.", reply)
    assert {reply[slice(*each.place)]: each.right for each in graded} == expected
