from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from engine.harness import assert_as_transformers, fresh, prompt, run, run_singly, teacher_forced
from scipy.stats import chisquare
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from app.engine.interface import Request, Sampling
from app.engine.local.sampling import sample

SCORES = torch.randn(1, 50, generator=torch.Generator().manual_seed(0)) * 2
OPTIONS = [
    Sampling(1.0),
    Sampling(0.5),
    Sampling(1.0, top_k=5),
    Sampling(1.0, top_k=500),
    Sampling(1.3, top_p=0.7),
    Sampling(1.0, top_p=1e-9),
    Sampling(0.8, top_p=0.8, top_k=10),
]


def as_transformers(option):
    scores = TemperatureLogitsWarper(option.temperature)(None, SCORES)
    if option.top_k:
        scores = TopKLogitsWarper(option.top_k)(None, scores)
    return TopPLogitsWarper(option.top_p)(None, scores).softmax(-1)[0].numpy()


@pytest.mark.parametrize("together", [OPTIONS, OPTIONS[:1], OPTIONS[2:3]])
def test_each_row_of_a_batch_has_the_distribution_that_transformers_gives(together):
    draws = [(index + 0.5) / 1000 for index in range(1000)]
    options = [option for option in together for _ in draws]
    ids = sample(SCORES.expand(len(options), -1), options, draws * len(together))
    for option, own in zip(together, ids.view(len(together), -1), strict=True):
        shares = np.bincount(own, minlength=50) / len(draws)
        np.testing.assert_allclose(shares, as_transformers(option), atol=1.1e-3)


@pytest.mark.parametrize("draw", [0.0, 1 - 2**-53])
def test_an_extreme_draw_never_picks_a_filtered_token(draw):
    (chosen,) = sample(SCORES, [Sampling(1.0, top_k=3)], [draw])
    assert chosen in SCORES.topk(3).indices


def test_samples_follow_the_models_distribution(llama, stock_llama):
    requests = [Request(prompt(3), 1, sampling=Sampling(1.0, top_k=6, seed=s)) for s in range(600)]
    with fresh(llama) as engine:
        counts = Counter(reply.ids[0] for reply in run(engine, *requests))
    best = teacher_forced(stock_llama, prompt(3))[0][-1].double().topk(6)
    observed = [counts[token] for token in best.indices.tolist()]
    assert chisquare(observed, best.values.softmax(-1).numpy() * 600).pvalue > 0.01


def test_a_seed_gives_one_reply_whatever_shares_its_steps(llama):
    requests = [Request(prompt(8), 12, sampling=Sampling(1.0, 0.9, seed=s)) for s in (1, 2, 1)]
    with fresh(llama) as engine:
        alone = [reply.ids for reply in run_singly(engine, *requests)]
        together = [reply.ids for reply in run(engine, Request(prompt(40), 5), *requests)[1:]]
    assert alone == together
    assert alone[0] == alone[2] != alone[1]


def test_without_a_seed_replies_differ(llama):
    request = Request(prompt(8), 12, sampling=Sampling(1.0))
    with fresh(llama) as engine:
        first, second = run(engine, request, request)
    assert first.ids != second.ids


def test_figures_are_the_models_own_before_temperature_and_penalties(llama, stock_llama):
    option = Sampling(0.4, top_k=4, presence_penalty=1, repetition_penalty=1.5, seed=0)
    with fresh(llama) as engine:
        (reply,) = run(engine, Request(prompt(8), 10, sampling=option))
    assert_as_transformers(reply, stock_llama)


def test_a_vanishing_temperature_is_greedy(llama):
    request = Request(prompt(8), 6)
    with fresh(llama) as engine:
        greedy, cold = run(engine, request, replace(request, sampling=Sampling(1e-40)))
    assert cold.ids == greedy.ids


def test_the_repetition_penalty_is_transformers_own(llama, stock_llama):
    request = Request(prompt(60), 25)
    penalised = replace(request, sampling=Sampling(repetition_penalty=1.8))
    with fresh(llama) as engine:
        plain, reply = run(engine, request, penalised)
    expected = stock_llama.generate(
        torch.tensor([request.prompt]), max_new_tokens=25, repetition_penalty=1.8, eos_token_id=None
    )
    assert plain.ids != reply.ids == tuple(expected[0, 60:].tolist())


@pytest.mark.parametrize(("presence", "frequency"), [(-1.5, 0), (0, -0.8), (-2, 0.7)])
def test_presence_and_frequency_count_the_reply_alone(llama, stock_llama, presence, frequency):
    option = Sampling(presence_penalty=presence, frequency_penalty=frequency)
    with fresh(llama) as engine:
        (reply,) = run(engine, Request(prompt(20), 25, sampling=option))
    logits = teacher_forced(stock_llama, prompt(20) + reply.ids)[0][19:-1].numpy()
    assert len(set(reply.ids)) < 25
    for index, token in enumerate(reply.ids):
        counts = np.bincount(np.array(reply.ids[:index], int), minlength=logits.shape[1])
        assert token == (logits[index] - presence * (counts > 0) - frequency * counts).argmax()


def test_each_request_gets_as_many_alternatives_as_it_asked_for(llama, stock_llama):
    with fresh(llama) as engine:
        replies = run(engine, *(Request(prompt(5), 1, top_logprobs=top) for top in (0, 2, 5)))
    best = teacher_forced(stock_llama, prompt(5))[0][-1].log_softmax(-1).topk(5)
    expected = list(zip(best.indices.tolist(), best.values.tolist(), strict=True))
    for reply, top in zip(replies, (0, 2, 5), strict=True):
        np.testing.assert_allclose(reply.tokens[0].top, expected[:top], atol=1e-4)
