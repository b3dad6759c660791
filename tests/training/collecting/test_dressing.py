from random import Random

from training.collecting.dressing import retrieved
from training.row import Row


def test_retrieval_adds_distractors_and_at_times_loses_the_answer():
    rows = [Row(f"Question {n}?", context=f"<passage {n}>") for n in range(30)]
    prompts = [retrieved(rows[0], rows, Random(seed)) for seed in range(200)]
    contexts = [prompt[0]["content"] for prompt in prompts]
    assert 0.5 < sum("<passage 0>" in context for context in contexts) / 200 < 0.7
    assert max(context.count("<passage") for context in contexts) == 5
    assert {prompt[0]["role"] for prompt in prompts} == {"system", "user"}
    assert all(prompt[-1]["content"].endswith("Question 0?") for prompt in prompts)
