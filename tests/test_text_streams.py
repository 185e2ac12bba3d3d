"""Chunked writing, the detokeniser and the duplex rules, at their edges."""

import math
import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from small_models import byte_tokenizer, piece_tokenizer, small_lm

from ttsbook.sampling import InvalidProbabilitiesError, Sampler
from ttsbook.streaming.decoder import Fed, StreamDecoder
from ttsbook.streaming.detokenise import detokenise
from ttsbook.streaming.duplex import DuplexRules, DuplexState, pick_token
from ttsbook.streaming.text_chunks import TextWriter, _unspeakable_ids, aligned_chunks, answer_settings

MODEL, TOKENIZER, END = small_lm(), byte_tokenizer(), 258


class Wishful(StreamDecoder):
    """A real cache and real states, with scores from a script."""

    def __init__(self, wishes):
        super().__init__(MODEL)
        self.wishes = iter(wishes)

    def feed(self, rows):
        logits = torch.full((1, 270), -100.0)
        for token, score in next(self.wishes).items():
            logits[0, token] = score
        return Fed(logits, super().feed(rows).states)


def writer(wishes, sampler=None, **settings):
    return TextWriter(Wishful(wishes), TOKENIZER, sampler=sampler or Sampler(temperature=0), **settings)


PROMPT = StreamDecoder(MODEL).embed([1, 2, 3])[None]


@pytest.mark.parametrize(("wish", "states", "written"), [(END, True, 0), (70, True, 1), (70, False, 1)])
def test_a_chunk_that_collects_no_states(wish, states, written):
    chunk = writer([{wish: 1}]).chunk(PROMPT, 1, first=True, states=states)
    assert chunk.ids.shape == (1, written) and chunk.embeddings.shape == (1, 3 + written, 64)
    assert chunk.finished == (wish == END) and chunk.cache.get_seq_length() == 3
    if states:
        assert chunk.states.shape == (1, 0, 64) and chunk.prompt_states.shape == (1, 3, 64)
    else:
        assert chunk.states is None and chunk.prompt_states is None


@pytest.mark.parametrize("length", [0, 1, 9, 10, 11, 20, 21, 30, 31])
def test_ids_and_states_line_up_wherever_the_answer_ends(length):
    answer = list(range(64, 64 + length))
    how = writer([{token: 1} for token in [*answer, END]], ban_symbols=False)
    chunks = list(aligned_chunks(how, PROMPT[0], budget=21))
    ids, states = (torch.cat([chunk[part] for chunk in chunks], dim=1) for part in (0, 1))
    assert ids[0].tolist() == answer[:30] and all(chunk.ids.shape == (1, 10) for chunk in chunks[:-1])
    assert [chunk.stop_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["end" if length <= 30 else "limit"]
    whole = MODEL.model(torch.tensor([[1, 2, 3, *answer[:30]]])).last_hidden_state
    torch.testing.assert_close(states, whole[:, 3:], atol=1e-4, rtol=0)
    assert how.decoder.length == whole.shape[1]


def test_bans_and_penalties():
    (quote,), (colon,) = TOKENIZER.encode("“"), TOKENIZER.encode(":")

    def first(wish, history=(), **settings):
        return writer([wish], **settings).chunk(PROMPT, 1, True, history).ids[0].tolist()

    assert first({quote: 3, colon: 2, 70: 1}) == [70] and first({quote: 3, 70: 1}, ban_symbols=False) == [quote]
    assert len(_unspeakable_ids(TOKENIZER)) == 11 + 1  # the ASCII ones, and the one that has a token
    pieces = piece_tokenizer()
    pieces.bad_token_ids = [7]
    assert {7, pieces.get_vocab()[":"]} <= set(_unspeakable_ids(pieces)) and not {0, 257} & set(
        _unspeakable_ids(pieces)
    )

    wary, close = Sampler(temperature=0, repetition_penalty=1.05, length_penalty=1.05), {70: -1.0, 71: -1.02}
    assert first(close, [70] + [5] * 127, sampler=wary) == [71] and first(close, [70] + [5] * 128, sampler=wary) == [70]
    assert writer([close] * 2, wary).chunk(PROMPT, 2, True).ids.tolist() == [[70, 71]]
    assert first({END: 1.02, 70: 1.0}, sampler=wary) == [70] and first({END: 1.02, 70: 1.0}) == []
    with pytest.raises(ValueError, match="'</s>' is not a token"):
        writer([], terminators=["</s>"])


def test_whole_answer_presets():
    assert answer_settings(True, top_k=5, colour="red") == {
        **dict(do_sample=True, num_beams=3, top_p=0.8, top_k=5, temperature=0.7, repetition_penalty=1.05),
        **dict(max_new_tokens=50, min_new_tokens=0),
    }
    assert [answer_settings(False, num_beams=n)["repetition_penalty"] for n in (3, 1)] == [1.2, 1.05]


@pytest.mark.parametrize("make", [byte_tokenizer, piece_tokenizer])
@pytest.mark.parametrize("skip", [False, True])
def test_pieces_join_to_the_whole_and_hold_no_half_character(make, skip):
    tokenizer, rng = make(), random.Random(0)
    for _ in range(60):
        alphabet = rng.sample(["a", "b", " ", " a", "é", "京", "🍵", "“", "’", tokenizer.eos_token], rng.randint(1, 5))
        ids = tokenizer.encode("".join(rng.choices(alphabet, k=rng.randint(1, 80))))
        cuts = [0, *sorted(rng.choices(range(len(ids)), k=rng.randint(0, 40))), len(ids)]
        forms = [list, iter, np.array, lambda part: torch.tensor([part])]
        items = [(rng.choice(forms)(ids[a:b]), b == len(ids)) for a, b in pairwise(cuts)]
        texts, flags = zip(*detokenise(items, tokenizer, skip), strict=True)
        assert "".join(texts) == tokenizer.decode(ids, skip_special_tokens=skip) and "\ufffd" not in "".join(texts)
        assert list(flags) == [finished for _, finished in items]


def test_half_a_character_is_released_at_the_end():
    a, half = TOKENIZER.encode("a🍵")[:2]
    assert list(detokenise([(a, False), (half, True)], TOKENIZER)) == [("a", False), ("\ufffd", True)]
    assert list(detokenise([([a, half], False)], TOKENIZER)) == [("a", False), ("\ufffd", True)]


RULES = DuplexRules(listen=0, chunk_end=1, turn_end=2, speech_start=3, mode="greedy")


def pick(scores, state=None, **changes):
    logits = torch.tensor([[scores.get(token, -50.0) for token in range(8)]])
    before = logits.clone()
    token = pick_token(logits, replace(RULES, **changes), DuplexState() if state is None else state)
    assert torch.equal(logits, before)
    return token


@pytest.mark.parametrize("level", [-10.0, 10.0])
def test_duplex_adjustments_work_on_either_side_of_zero(level):
    close = {4: level, 5: level - 0.1}
    assert pick(close) == 4 and pick(close, DuplexState([4] + [6] * 511)) == 5
    assert pick(close, DuplexState([4] + [6] * 512)) == 4
    assert pick(close, DuplexState([5]), sampler=replace(RULES.sampler, repetition_penalty=0.9)) == 5
    assert pick({2: level, 5: level - 0.5}) == 5
    behind = {4: level, 0: level - math.log(2)}
    assert [pick(behind, listen_scale=scale) for scale in (0, 1.9, 2.1)] == [4, 4, 0]


def test_duplex_bans_shortcuts_and_histories():
    scores, mine = {4: 3.0, 1: 2.5, 5: 2.0, 0: 1.0}, [4]
    assert pick(scores, forbidden=4) == pick(scores, forbidden=mine) == 5 and mine == [4]
    state = DuplexState()
    assert pick({1: 1.0}, state) == 1 and pick(scores, state, listen_top_k=3) == 0
    assert pick(scores, state, listen_top_k=3, listen_text="<|im_end|>") == 0 and state == DuplexState(
        context=" <|im_end|>"
    )
    assert pick(scores, state, listen_top_k=2) == 4 and pick(scores, state, forbidden=4, special=[5]) == 5
    assert (state.history, state.special_history) == ([4], [5])
    for changes, message in [({"mode": "beam"}, "mode"), ({"listen_scale": -1}, "scale"), ({"forbidden": 8}, "id")]:
        with pytest.raises(ValueError, match=message):
            pick(scores, **changes)
    with pytest.raises(InvalidProbabilitiesError, match="duplex"):
        pick_token(torch.full((1, 8), math.nan), replace(RULES, mode="sampling"), DuplexState())
