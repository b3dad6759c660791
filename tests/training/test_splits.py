from training import splits
from training.row import Row


def test_rows_that_ask_the_same_stay_together():
    asked = [
        "Who wrote Emma?",
        "who wrote  emma",
        "WHO WROTE “EMMA”?",
        "What is 1.5?",
        "What is 15",
    ]
    groups = splits.groups([Row(question) for question in asked])
    assert groups[0] == groups[1] == groups[2]
    assert len(set(groups)) == 3


def test_an_instruction_that_every_row_shares_does_not_make_them_duplicates():
    assert len(set(splits.groups([Row("Good or bad?", context=f"{n}") for n in range(40)]))) == 40
