"""SmolLM2-135M-Instruct, whose weights have the outliers that random ones lack."""

import pytest
from engine.harness import assert_as_transformers, loaded, run, stock

from app.engine.interface import Request
from app.text.prompt import PromptBuilder

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = {"What is the capital of France?": "Paris", "Who wrote Hamlet?": "Shakespeare"}


@pytest.fixture(scope="module")
def reference():
    return stock(NAME)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.15)])
def test_it_answers_as_transformers_does(reference, dtype, tolerance):
    with loaded(NAME, dtype=dtype, kv_cache_tokens=256) as engine:
        prompts = PromptBuilder(engine.model.checkpoint.tokenizer)
        taps = engine.model.layers()[5::12] + engine.model.layers("mlp")[18:19]
        requests = [
            Request(prompts.chat([{"role": "user", "content": question}]), 10, None, taps=taps)
            for question in QUESTIONS
        ]
        replies = run(engine, *requests)
    assert engine.model.runner in ("fused", "native")
    assert replies[1].last.cached_tokens > 20  # The system turn was computed once for both.
    for reply, answer in zip(replies, QUESTIONS.values(), strict=True):
        assert answer in prompts.tokenizer.decode(reply.ids)
        assert_as_transformers(reply, reference, tolerance)
