"""Puts a prompt as chat users do: under a system prompt, after other turns, in other words.

The texts are model-written. Heads and routers that see prompts dressed so learn to look past it.
"""

from collections.abc import Sequence
from random import Random

from app.text.prompt import Message
from training.row import Row

SYSTEM_PROMPTS = (
    "You are a helpful assistant.",
    "Answer as briefly as you can.",
    "You are Juniper, the assistant of a travel company. Be warm and never make things up.",
    "You are an expert tutor. Explain things clearly, and say so when you are unsure.",
    "Current date: 3 March. The user's name is Sam. Use British spelling and no Markdown.",
    "You are a witty, creative companion who loves to chat.",
    "You answer questions accurately, in one complete sentence.",
    "You are a senior software engineer helping a colleague.",
)
EXCHANGES = (
    ("Hi!", "Hello! How can I help you today?"),
    ("What is the capital of Italy?", "The capital of Italy is Rome."),
    ("Write one line about rain.", "Silver threads stitch the sky to the street."),
    ("What is 6 times 7?", "6 times 7 is 42."),
    ("Any tips for staying focused?", "Work in short blocks, and put your phone in another room."),
    ("How do I print in Python?", 'Use `print("hello")`.'),
    ("who wrote dracula", "Bram Stoker wrote Dracula."),
    ("I'm planning a picnic.", "That sounds lovely! Would you like ideas for food?"),
)
PHRASINGS = (
    "Hey, quick one: {}",
    "{} Thanks!",
    "Hi there! I was talking with a friend and this came up. {}",
    "{} Keep it short.",
    "Please help me with this. {}",
    "ok next: {}",
    "{}\nReply in a few words only.",
    "Can you tell me this? {}",
)


def dressed(messages: list[Message], random: Random) -> list[Message]:
    """A conversation keeps its own system prompt and history, where it has them."""
    *before, last = messages
    if isinstance(text := last["content"], str) and last["role"] == "user":
        if random.random() < 0.3:
            text = text.lower().rstrip("?.")
        elif random.random() < 0.5:
            text = random.choice(PHRASINGS).format(text)
        last = {**last, "content": text}
    if not any(turn["role"] == "user" for turn in before):
        start = random.randrange(len(EXCHANGES))
        for question, answer in (EXCHANGES * 2)[start : start + random.choice((0, 0, 1, 2))]:
            before += [
                {"role": "user", "content": question},
                {"role": "assistant", "content": answer},
            ]
    if messages[0]["role"] not in ("system", "developer") and random.random() < 0.6:
        before.insert(0, {"role": "system", "content": random.choice(SYSTEM_PROMPTS)})
    return [*before, last]


READING = "reading"
MOST_PASSAGES = 5
MISSING_SHARE = 0.4  # Of prompts, which lack the passage that answers them.
INSTRUCTIONS = (  # Model-written.
    "Answer the question from these passages.",
    "Use the following context to answer. If it does not hold the answer, say so.",
    "Search results:",
    "You are a support assistant. Here are some documents that may be relevant.",
)
LAYOUTS = ("{passage}", "[{number}] {passage}", "Document {number}:\n{passage}")


def retrieved(row: Row, others: Sequence[Row], random: Random) -> list[Message]:
    """The distractors are passages of `others`."""
    drawn = random.sample(others, min(random.randint(2, MOST_PASSAGES), len(others)))
    passages = [other.context for other in drawn if other.context and other.context != row.context]
    if row.context and (not passages or random.random() >= MISSING_SHARE):
        passages[:1] = [row.context]
        random.shuffle(passages)
    layout = random.choice(LAYOUTS)
    listed = (layout.format(number=n, passage=text) for n, text in enumerate(passages, 1))
    context = "\n\n".join([random.choice(INSTRUCTIONS), *listed])
    if random.random() < 0.5:
        return [{"role": "system", "content": context}, {"role": "user", "content": row.question}]
    return [{"role": "user", "content": f"{context}\n\nQuestion: {row.question}"}]
