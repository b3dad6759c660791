from dataclasses import replace

from training.collecting.questions import pose, vary
from training.data.sources import Source
from training.row import Row
from training.settings import Asking


def lands(count):
    return Source("lands", [Row(f"What is the capital of land {n}?") for n in range(count)])


def test_a_share_of_questions_is_varied_and_a_rerun_varies_them_alike(faked):
    collector, _ = faked()
    questions = pose(collector, [lands(400)], Asking())
    varied = vary(collector, questions, "facts", 0.3, Asking())
    changed = [question for question in varied if question.varied]
    prompts = [collector.prompts.tokenizer.decode(list(q.order.prompt.tokens)) for q in changed]
    assert 0.2 < len(changed) / len(questions) < 0.4
    assert {question.order.sampling.temperature for question in changed} == {0, 0.7, 1}
    assert any(prompt.startswith("system") for prompt in prompts)
    assert any(prompt.count("assistant\n") > 1 for prompt in prompts)
    assert any("what is the capital" in prompt for prompt in prompts)
    assert vary(collector, questions[::-1], "facts", 0.3, Asking()) == varied[::-1]


def test_logged_replies_and_the_production_prompt_stay_as_they_are(faked):
    collector, _ = faked()
    source, asking = lands(40), Asking(system_prompt="Be an atlas.")
    logged = replace(source, rows=[replace(row, response="Oslo.") for row in source.rows])
    questions = pose(collector, [logged], asking)
    assert vary(collector, questions, "facts", 1, asking) == questions
    for question in vary(collector, pose(collector, [source], asking), "facts", 1, asking):
        prompt = collector.prompts.tokenizer.decode(list(question.order.prompt.tokens))
        assert prompt.startswith("system\nBe an atlas.")
