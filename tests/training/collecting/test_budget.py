import pytest

from training.collecting.questions import pose
from training.data.sources import Source
from training.pipeline import budget
from training.row import Row
from training.settings import Asking


def orders_of(collector, questions):
    rows = [Row(question, ("Oslo",)) for question in questions]
    return [each.order for each in pose(collector, [Source("quiz", rows)], Asking(40))]


@pytest.mark.parametrize(("reply", "share"), [("7" * 10, 0.25), ("7" * 90, 1)])
def test_an_estimate_knows_how_much_the_model_says_and_asks_only_once(faked, reply, share):
    collector, engine = faked()
    orders = orders_of(collector, [f"Where is {number}?" for number in range(50)])
    engine.script(*[reply] * 50)
    assert [budget.short_reply_share(collector, orders) for _ in "12"] == [share] * 2
    assert len(engine.requests) == budget.TRIAL_REPLIES


def test_an_estimate_does_not_wait_for_long_prompts(faked):
    collector, engine = faked()
    orders = orders_of(collector, ["Where is it? " * 40])
    assert budget.short_reply_share(collector, orders) == budget.USUAL_SHARE
    assert not engine.requests
