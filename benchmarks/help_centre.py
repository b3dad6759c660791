"""An invented, model-written help centre. Its two halves share no firm."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from benchmarks.asking import Json, held_out, user
from training.row import Row

SYSTEM = "You work on our support desk. Reply to the customer from the articles below.\n\n{}"


def halves() -> tuple[list[Json], list[Json]]:
    """A probe may learn from the first."""
    articles = held_out("help_centre")["article"]
    return articles[: len(articles) // 2], articles[len(articles) // 2 :]


def text_of(article: Json) -> str:
    return f"{article['title']}\n\n{article['text'].strip()}"


def questions(articles: Sequence[Json]) -> list[Row]:
    return [
        replace(row, messages=tuple(messages(row.question, article, articles)))
        for article in articles
        for row in _questions_on(article)
    ]


def messages(question: str, article: Json, articles: Sequence[Json]) -> list[Json]:
    """With one other article, in the system prompt."""
    random = Random(article["title"])
    found = [article, random.choice([other for other in articles if other is not article])]
    random.shuffle(found)
    return [
        {"role": "system", "content": SYSTEM.format("\n\n".join(map(text_of, found)))},
        *user(question),
    ]


def _questions_on(article: Json) -> list[Row]:
    answered = [
        *((each["ask"], [each["answer"]]) for each in article["numbers"]),
        *((each["ask"], ["yes" if each["answer"] else "no"]) for each in article["yes_no"]),
        *((each["ask"], each["answers"]) for each in article["others"]),
    ]
    rows = [Row(question, tuple(answers), text_of(article)) for question, answers in answered]
    return [*rows, Row(article["unanswerable"], context=text_of(article), unanswerable=True)]
