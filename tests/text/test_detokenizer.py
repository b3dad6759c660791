"""Properties of the detokeniser, stop strings and offsets, on both families of tokenizer."""

import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, normalizers

from app.text.detokenizer import Detokenizer, spell


def sentencepiece():
    """Like Llama 2's: a mark for the space, dropped from the start, and bytes for what is rare."""
    pieces = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "▁a", "ab"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("▁", "a"), ("a", "b")], byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    return tokenizer


BYTE_LEVEL = tiny.tokenizer().backend_tokenizer
both = pytest.mark.parametrize("tokenizer", [BYTE_LEVEL, sentencepiece()], ids=["bytes", "pieces"])
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
words = st.sampled_from(
    ["a", "b", "ab", " ", "\n", " capital", " Oslo", "ř", "İ", "東", "🦉", "e\u0301"]
)
texts = st.lists(words, max_size=12).map("".join)
stops = st.lists(st.lists(words, min_size=1, max_size=3).map("".join), max_size=3)


def written(tokenizer, tokens, stops=(), after=()):
    reply = Detokenizer(tokenizer, stops, after)
    pieces = [reply.add(token) for token in tokens]
    return reply, "".join([*pieces, reply.finish()])


@both
@seeded
@given(texts)
def test_the_pieces_join_to_the_text_and_the_offsets_cover_it(tokenizer, text):
    reply, streamed = written(tokenizer, tokenizer.encode(text).ids)
    assert streamed == reply.text == text
    assert list(reply.offsets) == sorted(reply.offsets)
    assert {at for start, end in reply.offsets for at in range(start, end)} == set(range(len(text)))


@seeded
@given(texts)
def test_a_tokens_offsets_are_the_characters_that_hold_its_bytes(text):
    tokens = BYTE_LEVEL.encode(text).ids
    owners = [index for index, character in enumerate(text) for _ in character.encode()]
    expected, at = [], 0
    for token in tokens:
        first, at = at, at + len(spell(BYTE_LEVEL, token))
        expected.append((owners[first], owners[at - 1] + 1))
    assert written(BYTE_LEVEL, tokens)[0].offsets == tuple(expected)


@both
@seeded
@given(texts)
def test_the_tokens_bytes_spell_the_text(tokenizer, text):
    spelt = b"".join(spell(tokenizer, token) for token in tokenizer.encode(text).ids).decode()
    assert spelt == text or (tokenizer is not BYTE_LEVEL and spelt == f" {text}")


@both
@seeded
@given(texts, stops)
def test_text_ends_where_a_stop_string_starts_and_holds_none(tokenizer, text, stops):
    reply, streamed = written(tokenizer, tokenizer.encode(text).ids, stops)
    assert streamed == reply.text
    assert reply.stopped == any(stop in text for stop in stops)
    assert not any(stop in streamed for stop in stops)
    assert text == streamed or any(text.startswith(streamed + stop) for stop in stops)
    assert all(0 <= start <= end <= len(streamed) for start, end in reply.offsets)


@both
@seeded
@given(st.lists(st.integers(1, 261), max_size=20))
def test_any_tokens_give_whole_characters(tokenizer, tokens):
    reply, streamed = written(tokenizer, tokens)
    assert streamed == reply.text
    assert "\ufffd" not in streamed


@both
@seeded
@given(texts.filter(bool), texts)
def test_a_continuation_adds_to_its_prompt_exactly(tokenizer, prompt, rest):
    before, whole = tokenizer.encode(prompt).ids, tokenizer.encode(prompt + rest).ids
    if whole[: len(before)] == before:
        assert written(tokenizer, whole[len(before) :], after=before)[1] == rest


def test_control_tokens_write_nothing_unless_they_mark_reasoning_or_a_call():
    tokenizer = Tokenizer.from_str(BYTE_LEVEL.to_str())
    tokenizer.add_special_tokens(["</think>", "<|python_tag|>"])
    reply, _ = written(tokenizer, tokenizer.encode("<|python_tag|>a</think> Oslo").ids)
    assert (reply.text, reply.offsets) == ("a</think> Oslo", ((0, 0), (0, 1), (1, 9), (9, 14)))
