from hypothesis import given, settings
from hypothesis import strategies as st

from app.answering.wording import Wording

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@seeded
@given(st.text(), st.floats(0, 0.999), st.sampled_from([Wording().note, "(?) [{probability}] {x}"]))
def test_removing_a_note_leaves_the_reply_as_it_was(reply, probability, note):
    wording = Wording(note=note, note_below=1)
    assert wording.without_note(reply + wording.note_for(probability)) == reply
    assert wording.note_for(probability)
