import numpy as np
import pytest
import synthetic

from training.fitting.router import fit_router, threshold_for


def test_a_router_keeps_nearly_all_of_its_own_prompts_however_low_they_score():
    own = np.linspace(-3, 5, 1000)
    assert 0.995 <= np.mean(own >= threshold_for(own)) < 1


def test_a_router_whose_prompts_stand_clear_turns_away_lookalikes_in_the_gap():
    assert threshold_for(np.linspace(4, 6, 100)) == pytest.approx(2)


def prompts(topic, seeds):
    return [(seed, synthetic.collected("", topic=topic, seed=seed)) for seed in seeds]


def test_the_kind_of_prompt_that_is_a_skills_own_is_told_from_its_rows_and_not_its_name():
    others = {"math": prompts(6, range(100, 130)), "facts": prompts(0, range(130, 160))}
    others["creative"] = prompts(0, range(160, 260))
    _, turned_away = fit_router(prompts(6, range(100)), others, synthetic.LAYERS[0])
    assert turned_away == 1


def test_a_router_takes_new_prompts_of_its_topic_and_turns_others_away():
    tap = synthetic.LAYERS[0]
    router, turned_away = fit_router(
        prompts(6, range(100)), {"other": prompts(0, range(100, 200))}, tap
    )
    assert turned_away == 1
    for topic, rejected in ((6, False), (0, True)):
        unseen = prompts(topic, range(200, 250))
        assert {router.rejects(reply.trace([tap]).prompt) for _, reply in unseen} == {rejected}
