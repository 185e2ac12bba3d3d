"""Chinese, Japanese, Korean, Hindi, Arabic and Persian, alone and mixed with English."""

import io
import math
import random
import threading

import pytest

import ttsbook
from ttsbook.engine.guards import frame_budget
from ttsbook.engine.pieces import TextSource, split_text
from ttsbook.narration.narrator import _line_error
from ttsbook.narration.plan import Line, plan
from ttsbook.testing.miniature import load_miniature
from ttsbook.text.languages import spoken_length
from ttsbook.text.live import phrases
from ttsbook.text.preview import normalized
from ttsbook.text.splitting import clean, cut_to_fit, sentences

pytestmark = pytest.mark.filterwarnings("ignore:the speech was cut short", "ignore:with no clip")
SENTENCES = {
    "Chinese": ["他走了。", "“你好，我有3个问题。”", "她说：“等等……”然后笑了！", "好吗？！"],
    "Chinese, with plain quotes": ["他走了。", '"你好。', '再见。"', "她笑了。"],
    "Japanese": ["「こんにちは。」と彼は言った。", "「はい、3時です。」", "雨が降っています。"],
    "Korean": ["안녕하세요.", "사과 3개를 샀습니다!", "좋아요?"],
    "Hindi": ["मेरे पास 3 किताबें हैं।", "क्या आप आएँगे?", "धन्यवाद॥"],
    "Arabic": ["كيف حالك؟", "لدي 3 كتب، وقلم.", "شكرا!"],
    "Persian": ["من می\u200cخواهم ۳ کتاب بخرم.", "کجا می\u200cروی؟", "خوب است."],
    "mixed": ["我有 3 个 iPhone。", "请打开 Settings 里的 2.4 GHz。"],
}
each_language = pytest.mark.parametrize("language", SENTENCES)


def text_of(language):
    spaced = language in ("Korean", "Hindi", "Arabic", "Persian")
    return (" " if spaced else "").join(SENTENCES[language])


@each_language
def test_sentences_whole_and_in_any_fragments(language):
    text = text_of(language)
    assert list(sentences(clean(text))) == SENTENCES[language]
    cuts = sorted(random.Random(0).sample(range(len(text)), 8))
    for fragments in ([text], text, [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]):
        assert [phrase.text for phrase in phrases(iter(fragments), 200)] == SENTENCES[language]


@each_language
def test_english_rules_leave_it_alone(language):
    assert "".join(normalized([text_of(language)])).strip() == text_of(language)


def test_an_english_sentence_beside_it_is_still_spelt_out():
    assert "".join(normalized(["我有3个。The train to 北京 leaves at 9."])).split("。") == [
        "我有3个",
        "The train to 北京 leaves at nine. ",
    ]


def test_a_named_language_turns_the_english_rules_off():
    tts = load_miniature("qwen3")
    for language, read in [("english", "J'ai three chats."), ("chinese", "J'ai 3 chats.")]:
        (chunk,) = tts.stream("J'ai **3** chats.", normalize=True, language=language, max_frames=1, seed=0)
        assert chunk.text == read and [word.word for word in chunk.words] == ["J'ai", "3", "chats."]


@pytest.mark.parametrize(
    "clause",
    ["今天的天气非常好，", "りんごを買いました、", "यह एक लंबा वाक्य है, ", "هذه جملة طويلة، ", "오늘 날씨가 좋고, "],
)
def test_a_long_sentence_is_cut_at_its_commas(clause):
    text = clause * 60
    for source in (text, iter(text)):
        pieces = [piece.text for piece in split_text(TextSource(source, threading.Event()), 300)]
        assert all(len(piece.encode()) <= 300 and piece.endswith(clause.strip()) for piece in pieces)
        assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(spoken_length(line.written) <= 200 and line.written.endswith(clause.strip()) for line in plan(text))


def test_with_no_commas_it_is_not_cut_inside_a_number_or_a_foreign_word():
    for limit in range(20, 40):
        parts = list(cut_to_fit("コンピューターをWindows2000で使う" * 5, limit))
        assert sum(part.count("コンピューター") + part.count("Windows2000") for part in parts) == 10


@each_language
def test_the_budget_allows_a_slow_reading(language):
    slow_seconds = spoken_length(text_of(language)) / 6
    assert slow_seconds < frame_budget(text_of(language), 1) < 5 * slow_seconds


@pytest.mark.parametrize(
    ("text", "heard", "error"),
    [
        ("你好，世界。", "你好世界", 0),
        ("我有 3 个 iPhone。", "我有3个IPHONE", 0),
        ("雨が降っています。", "雪が降っています", 1 / 8),
        ("안녕하세요, 여러분.", "안녕 하세요 여러분", 0),
        ("दिन है।", "दीन है", 1 / 5),
        ("كَيْفَ حَالُكَ؟", "كيف حالك", 0),
        ("می\u200cروم ۳ یک", "مي روم 3 يك", 0),
        ("你好，世界。", "", 1),
    ],
)
def test_narrations_check_counts_characters(text, heard, error):
    assert math.isclose(_line_error(Line(text, text, None, 0), heard, str), error)


@pytest.mark.parametrize("language", ["Japanese", "Hindi", "Persian"])
def test_subtitles_are_the_sentences_as_written(language, tmp_path):
    options = {"model": load_miniature("qwen3-custom"), "progress": False, "top_k": 1, "logits_processor": end_soon}
    ttsbook.narrate(io.StringIO(text_of(language)), tmp_path / "a.wav", subtitles=tmp_path / "a.srt", **options)
    assert (tmp_path / "a.srt").read_text(encoding="utf-8").splitlines()[2::4] == SENTENCES[language]


def end_soon(logits, step):
    if step.codebook in (None, 0) and step.frame >= 3:
        logits = logits.clone()
        logits[40] = 1e4  # the miniature's end token
    return logits
