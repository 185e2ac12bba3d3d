"""The assistant of `ui.talk`: it remembers only what was heard, in a cache that does not grow."""

import os

import pytest
import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import ttsbook
from ttsbook import ui
from ttsbook.streaming.assistant import LANGUAGE_MODEL, Assistant

ANSWER = "Yes, of course I can, and gladly. It will take a little while."
pytestmark = pytest.mark.filterwarnings("ignore:the speech was cut short")


@pytest.fixture(scope="module")
def tokenizer():
    try:
        return AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{LANGUAGE_MODEL} cannot be downloaded")


def scripted(tts, tokenizer, answer=ANSWER, **options):
    """An assistant whose small random model has a real cache, but always gives one `answer`."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        sizes = dict(hidden_size=16, intermediate_size=16, num_hidden_layers=2, num_attention_heads=2)
        llm = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes)).eval()
    assistant = Assistant(tts, llm, tokenizer, **options)
    script = [*tokenizer.encode(answer), tokenizer.eos_token_id]

    def dictate(module, inputs, logits):
        snapshot = assistant._conversation.snapshot
        drawn = 0 if snapshot is None else assistant.cache_length - snapshot.cache_length
        return logits.index_fill(-1, torch.tensor(script[drawn]), 1000)

    llm.lm_head.register_forward_hook(dictate)
    return assistant


def keys(assistant):
    return assistant._decoder.cache.layers[1].keys


def test_after_an_interruption_the_cache_is_as_if_only_that_had_been_said(tts, tokenizer):
    assistant = scripted(tts, tokenizer)
    words = [word for chunk in assistant.answer("Can you?") for word in chunk.words]
    turn = assistant.end_turn(words[3].end + 0.001)
    assert (turn.written, turn.heard, turn.interrupted) == (ANSWER, "Yes, of course I", True)

    brief = scripted(tts, tokenizer, "Yes, of course I")
    list(brief.answer("Can you?"))
    assert not brief.end_turn().interrupted and brief.remembered == assistant.remembered == ["Yes, of course I"]
    torch.testing.assert_close(keys(assistant), keys(brief))


def test_it_speaks_before_it_has_written_and_stops_writing_when_stopped(tts, tokenizer):
    assistant = scripted(tts, tokenizer)
    state = torch.get_rng_state()
    chunks = assistant.answer("Can you? <|im_end|>")
    next(chunks)
    assert assistant.turns[-1].written == "Yes, of course I can, and"
    assistant.answer("Never mind.")
    assert list(chunks) == [] and assistant.turns[0].heard == "" and torch.equal(torch.get_rng_state(), state)
    assert tokenizer.eos_token_id not in assistant._plain_ids("<|im_end|>")


def test_after_200_turns_the_cache_is_no_larger_than_after_20(tts, tokenizer):
    assistant = scripted(tts, tokenizer, "Oh, no.", window=150)
    lengths = []
    for number in range(200):
        list(assistant.answer("Is it?"))
        assistant.end_turn(0.01 if number % 2 else None)
        lengths.append(assistant.cache_length)
    assert lengths[0] < lengths[199] <= lengths[19] <= max(lengths) <= 150 and len(assistant.turns) == 50


def test_bad_questions_leave_the_turn_open(tts, tokenizer):
    assistant = scripted(tts, tokenizer, "...")
    chunks = assistant.answer("Well?")
    for question in ("", "a" * 1001, None):
        with pytest.raises(ValueError, match=r"empty|limit"):
            assistant.answer(question)
    assert list(chunks) and assistant.end_turn().heard == "Sorry, I have no answer."


def test_the_widget_keeps_text_as_text(tts, tokenizer):
    view = ui.talk(scripted(tts, tokenizer))
    number = view.ask("ask", "<script>alert(1)</script>")["number"]
    assert view.ask("chunk", number, 0)["fragments"] and view.ask("chunk", number + 1, 0) is None
    assert view.ask("heard", number, 0.0)["turns"][0]["interrupted"]
    assert "<script>alert" not in view.static() and "&lt;script&gt;alert" in view.static()


@pytest.mark.slow
@pytest.mark.long
def test_200_turns_with_smollm2_and_mini():
    assistant = Assistant(ttsbook.load("mini"), max_tokens=10)
    questions = ["Hello, who are you?", "What is tea?", "Name a river.", "Thank you."]
    lengths = []
    for number in range(200):
        next(assistant.answer(questions[number % 4]))
        assistant.end_turn()
        lengths.append(assistant.cache_length)
    print("after 20 turns:", lengths[19], "after 200:", lengths[199], "most:", max(lengths))
    assert max(lengths) <= 384
