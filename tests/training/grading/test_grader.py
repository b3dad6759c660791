"""The rules' verdicts. Each case is a question, its gold answers ("a|b") and a reply."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from training.grading.grader import is_correct, locate
from training.row import Row

CAPITAL = "What is the capital of Australia?"
GRAVITY = "Who formulated the law of gravity?"
LANDING = "When did people first land on the Moon?"
OLDER = "Who is older, Ada Lovelace or Charles Babbage?"
BIRDS = "Are emus and kiwis both birds?"
PENS = "Mia has 5 boxes of 4 pens and gives away 2 pens. How many pens does she have left?"
PRONOUN = "The baker paid the driver because he was pleased. Who does 'he' refer to?"
BLANK = "Ann beat Joy at chess because _ had studied more. Who does the blank refer to?"
INFERENCE = (
    'Given "A dog runs", does "An animal moves" hold? Answer entailment, contradiction or neutral.'
)


def grade(question, answers, reply, choices=""):
    row = Row(question, tuple(answers.split("|")), choices=tuple(filter(None, choices.split("|"))))
    return is_correct(row, reply)


@pytest.mark.parametrize(
    "case",
    [
        (CAPITAL, "Canberra", "It is CANBERRA."),
        (CAPITAL, "ACT|Canberra", "Not Sydney, but **Canberra**."),
        (CAPITAL, "Canberra", "Australia is in Oceania. The capital is Canberra."),
        ("Which city is largest in Brazil?", "São Paulo", "Sao Paulo."),
        ("Which city is on the Limmat?", "Zurich", "Zürich"),
        ("Which country has fifty states?", "USA", "The U.S.A. does."),
        ("What did Tolkien write first?", "The Hobbit (novel)", "He wrote 'Hobbit'."),
        ("What do pandas eat?", "bamboo shoot", "Mostly bamboo shoots."),
        ("日本の首都は？", "東京", "首都は東京です。"),
        ("Which sign adds?", "+", "+"),
        ("Which sign adds?", "plus|+", "The sign is +."),
        ("How is 4 written on a clock?", "IV", "It is IV."),
        ("Was Thomas Mann a poet or a novelist?", "novelist", "He was a novelist."),
        ("Which King novel has a clown?", "It", 'The novel is "It".'),
        ("Which word follows 'out'?", "of", 'The word is "of."'),
        ("Which agent is Bond?", "007", "He is agent 007."),
        ("What is sodium's symbol?", "NA", "The symbol is Na."),
        (GRAVITY, "Isaac Newton", "Newton did."),
        (GRAVITY, "Sir Isaac Newton", "It was I. Newton."),
        (GRAVITY, "English physicist Isaac Newton", "Isaac Newton."),
        ("Who followed Bush in 1993?", "William Jefferson Clinton", "Bill Clinton."),
        ("Where is the Nobel Peace Prize given?", "Oslo, Norway", "In Oslo."),
        ("Which country is paella from?", "Spain", "Paella is a Spanish dish."),
        ("What feeds most people?", "agriculture", "Agricultural work does."),
        ("What does a check valve do?", "backflow prevention", "It is to prevent any backflow."),
        ("Who founded Apple?", "Jobs and Wozniak", "Steve Wozniak, together with Steve Jobs."),
        ("How many bones has an adult?", "206", "Two hundred and six."),
        ("How many legs has a spider?", "eight", "A spider has 8 legs."),
        ("How many live there?", "1500000", "About 1.5 million people."),
        ("How high is Everest?", "8849 metres", "It is 8,849 meters high."),
        ("Which king had six wives?", "Henry VIII", "Henry the Eighth."),
        ("Which century was it?", "19th", "The nineteenth century."),
        (LANDING, "20 July 1969", "On July 20th, 1969."),
        (LANDING, "July 20, 1969", "1969-07-20"),
        (LANDING, "July 20, 1969", "In 1969."),
        ("Who is buried in Grant's tomb?", "Grant", "The man buried there is Grant."),
        ("Who was the temple of Mars built for?", "Mars", "The temple of Mars was built for Mars."),
        (CAPITAL, "Canberra", "<think>Maybe not Canberra.</think>Canberra."),
    ],
    ids=lambda case: case[2],
)
def test_the_answer_passes_however_it_is_worded(case):
    assert grade(*case)


@pytest.mark.parametrize(
    "case",
    [
        (CAPITAL, "Canberra", ""),
        (CAPITAL, "Canberra", "It is not Canberra. It is Sydney."),
        (CAPITAL, "Canberra", "Sydney, rather than Canberra."),
        (CAPITAL, "Canberra", "The capital of Australia is Sydney. It lies north of Canberra."),
        (CAPITAL, "Canberra", "<think>Canberra?</think>Sydney."),
        (CAPITAL, "Canberra", "<think>It may be Canberra"),
        (CAPITAL, "Canberra|Capital of Australia", "The capital of Australia is Sydney."),
        ("How many ships sank?", "1", "It was in 1912."),
        ("How many ships sank?", "1", "It is one of the mysteries."),
        ("How many ships sank?", "15", "On April 15, 1912, two ships sank."),
        ("How many ships sank?", "5", "About 2.5 or 5,000."),
        ("How many ships sank?", "20", "Twenty-one."),
        ("How cold was it?", "40", "It was -40."),
        ("Which agent is Bond?", "007", "Agent 7."),
        ("Which organ hears?", "ear", "The heart."),
        ("Which city has the Minster?", "York", "It is New York."),
        ("Which King novel has a clown?", "It", "It is Carrie."),
        ("Which king had six wives?", "Henry VIII", "Henry VII."),
        ("Which country has Vienna?", "Austria", "Australia."),
        ("Which country is paella from?", "Spain", "It is a Spanish dish from Mexico."),
        ("Which gas do plants take in?", "carbon dioxide", "Carbon monoxide."),
        ("Which rank is it?", "air vice marshal", "It is Air Marshal."),
        ("Which band sang it?", "Blondie (band)", "A band from Leeds."),
        (GRAVITY, "Isaac Newton", "Wayne Newton."),
        (GRAVITY, "Isaac Newton|Newton", "Wayne Newton."),
        (GRAVITY, "Newton", "The law of gravity was formulated by Hooke, who influenced Newton."),
        (LANDING, "July 20, 1969", "On July 21, 1969."),
        (LANDING, "1969", "In the 1960s."),
        (LANDING, "c. 3000 BC", "Around 3100 BC."),
        ("What is a lorry called in Ohio?", "truck|lorry", "A lorry is called a lorry."),
        ("The puma or cougar is also called?", "puma|catamount|panther", "The puma is a cat."),
        ("What is Tom Cruise's real name?", "Mapother|Tom Cruise", "It is Tom Lee Cruise."),
        ("Who wrote Emma?", "Jane Austen|Emma", "Emma was written by Mary Shelley."),
    ],
    ids=lambda case: case[2],
)
def test_a_look_alike_an_echo_or_a_passing_mention_fails(case):
    assert not grade(*case)


@pytest.mark.parametrize(
    ("reply", "picked"),
    [
        ("Babbage.", "Charles Babbage"),
        ("Charles Babbage is older than Ada Lovelace.", "Charles Babbage"),
        ("Of Ada Lovelace and Charles Babbage, Babbage is older.", "Charles Babbage"),
        ("Ada Lovelace is older than Charles Babbage.", "Ada Lovelace"),
        ("Lovelace was born in 1815, Babbage in 1791. So Babbage is older.", "Charles Babbage"),
        ("Ada Lovelace is younger than Charles Babbage.", "Charles Babbage"),
        ("I cannot say whether Ada Lovelace or Charles Babbage is older.", None),
        ("Lovelace and Babbage were friends. Lovelace wrote notes on an early computer.", None),
    ],
)
def test_an_either_or_question_is_graded_by_what_the_reply_picks(reply, picked):
    for option in ("Ada Lovelace", "Charles Babbage"):
        assert grade(OLDER, option, reply) == (option == picked)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("Yes, there is no doubt.", "yes"),
        ("No, kiwis are fruit.", "no"),
        ("Emus and kiwis are both birds.", "yes"),
        ("Emus are birds, but kiwis are not.", "no"),
        ("I have no idea.", None),
        ("I cannot answer yes or no.", None),
    ],
)
def test_yes_or_no_may_be_said_or_implied(reply, said):
    for answer in ("yes", "no"):
        assert grade(BIRDS, answer, reply) == (answer == said)


@pytest.mark.parametrize(
    ("question", "choices", "reply", "picked"),
    [
        (PRONOUN, "baker|driver", "It refers to the driver, whom the baker paid.", "driver"),
        (PRONOUN, "baker|driver", "The baker paid the driver. 'He' is the driver.", "driver"),
        (PRONOUN, "baker|driver", "Either the baker or the driver.", None),
        (PRONOUN, "baker|driver", "B", "driver"),
        ("Al ran faster than Bo as _ was fit. Who?", "Al|Bo", "Al ran faster than Bo as", None),
        (BLANK, "Ann|Joy", "Ann beat Joy at chess because Joy had studied more.", "Joy"),
        (INFERENCE, "contradiction|entailment|neutral", "It is entailed.", "entailment"),
        (INFERENCE, "contradiction|entailment|neutral", "It does not hold.", "contradiction"),
        ("Good review?", "negative|positive", "It is not positive but negative.", "negative"),
        ("Which mouse?", "red|dark red|blue", "The dark red one.", "dark red"),
        ("Which is prime?", "4|7|9", "The answer is 7, since 4 and 9 are squares.", "7"),
    ],
)
def test_a_reply_picks_one_choice_at_most(question, choices, reply, picked):
    for choice in choices.split("|"):
        assert grade(question, choice, reply, choices) == (choice == picked)


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ("5 * 4 = 20 pens. 20 - 2 = 18.", "18"),
        ("5 * 4 = 20. So she has 18 pens left after giving away 2.", "18"),
        ("She has 18 pens left. She began with 5 * 4 = 20.", "18"),
        ("1. Multiply: 5 * 4 = 20\n2. Subtract: 20 - 2 = 18\n3. Done", "18"),
        ("5 * 4 - 2 = 18, and 18 + 2 = 20.\n#### 20", "20"),
        (r"We get $\boxed{18}$ out of 20.", "18"),
        ("Eighteen.", "18"),
        ("2 - 20 = -18", "-18"),
    ],
)
def test_a_worked_solution_is_graded_by_the_number_it_arrives_at(reply, result):
    for number in ("2", "5", "18", "-18", "20"):
        assert grade(PENS, number, reply) == (number == result)
    assert grade(PENS, f"{result}.0", reply)


def test_an_answer_taken_from_a_passage_in_the_prompt_is_no_echo():
    passage = "The bridge was designed by Mara Voss or her firm in 1931, at 3 sites. " * 5
    prompt = f"{passage}\nWho designed the bridge?"
    assert grade(prompt, "Mara Voss", "The bridge was designed by Mara Voss in 1931.")


def test_a_verdict_already_on_the_row_plays_no_part():
    assert not is_correct(Row(CAPITAL, ("Canberra",), correct=True), "Sydney")


PIECES = ["Ann", "Joy", "or", "and", "not", "the", "is", "no", "1", "1969", "May", "A", "❶", "ß"]
TEXT = st.lists(st.sampled_from([*PIECES, *" " * 8, *".,-/_(=\n'"]) | st.characters()).map("".join)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(TEXT, st.lists(TEXT, max_size=2), st.lists(TEXT, max_size=2), TEXT, TEXT)
def test_any_text_is_graded_and_a_span_is_a_trimmed_part_of_a_right_reply(
    question, answers, choices, before, after
):
    row = Row(question, tuple(answers), choices=tuple(answers[:1] + choices if choices else ()))
    reply = " ".join([before, *answers[:1], after])
    if span := locate(row, reply):
        text = reply[span[0] : span[1]]
        assert text
        assert text == text.strip()
        assert is_correct(row, reply)
