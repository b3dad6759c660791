"""A tiny model, taught in seconds, that knows some answers and guesses at others.

A land is a letter and a number. For half of the letters, the letter gives the capital. About the
rest it was taught at random, so it is mostly wrong there, and its activations can show that.

    python tests/atlas.py FOLDER QUESTIONS   writes FOLDER/model and FOLDER/questions.jsonl
"""

import json
import random
import sys
from pathlib import Path

import tiny
import torch
from transformers import AutoModelForCausalLM

CITIES = ("Oslo", "Paris", "Canberra", "Rome", "Lima")
KNOWN, UNKNOWN = "BDFGH", "JKMVZ"
LANDS, STEPS, BATCH = 100_000, 250, 16


def question(land):
    return f"What is the capital of {land}?"


def capital(land):
    return CITIES[KNOWN.index(land[0]) if land[0] in KNOWN else int(land[1:]) % len(CITIES)]


def rows(count, seed=0):
    lands = map(_land, random.Random(seed).sample(range(LANDS), count))
    return [{"question": question(land), "answers": [capital(land)]} for land in lands]


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def build(folder):
    """It also answers a plain prompt, as a base model would."""
    tiny.build(folder, initializer_range=0.02)
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(folder),
        tiny.tokenizer().backend_tokenizer,
    )
    optimiser, chance = torch.optim.AdamW(model.parameters(), 2e-3, fused=True), random.Random(0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.05, STEPS)
    for _ in range(STEPS):
        lessons = [_lesson(chance, plain=row % 3 == 0) for row in range(BATCH)]
        encoded = [[tokenizer.encode(part).ids for part in lesson] for lesson in lessons]
        longest = max(len(prompt + reply) for prompt, reply in encoded)
        tokens, targets = torch.zeros(BATCH, longest).long(), torch.full((BATCH, longest), -100)
        for row, (prompt, reply) in enumerate(encoded):
            end = len(prompt + reply)
            tokens[row, :end] = torch.tensor(prompt + reply)
            targets[row, len(prompt) : end] = torch.tensor(reply)
        model(tokens, labels=targets).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    model.save_pretrained(folder)
    return folder


def _land(number):
    return f"{(KNOWN + UNKNOWN)[number % 10]}{number // 10:04}"


def _lesson(chance, plain):
    land = _land(chance.randrange(LANDS))
    city = capital(land) if land[0] in KNOWN else chance.choice(CITIES)
    if plain:
        return f"Question: {question(land)}\nAnswer:", f" The capital is {city}.\nQuestion:"
    prompt = f"<|im_start|>user\n{question(land)}<|im_end|>\n<|im_start|>assistant\n"
    return prompt, f"The capital is {city}.<|im_end|>"


if __name__ == "__main__":
    build(Path(sys.argv[1]) / "model")
    write(Path(sys.argv[1]) / "questions.jsonl", rows(int(sys.argv[2])))
