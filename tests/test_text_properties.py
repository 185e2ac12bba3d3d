"""What holds for any text. Every case is seeded."""

import math
import random
import re

import pytest
from fuzz import FUZZERS, fragments

import ttsbook
from ttsbook.text.splitting import cut_to_fit
from ttsbook.text.verbalizers import say_cardinal, say_ordinal

pytestmark = pytest.mark.filterwarnings("ignore:the text has tags", "ignore:this model speaks only")


@pytest.mark.parametrize("name", FUZZERS)
def test_fuzzing_finds_no_crash(name):
    for seed in range(1000):
        FUZZERS[name](random.Random(seed))


WORDS = "the boat left and we went home Nobody It I a Dr. Mr. St. U.S. J. B. etc. No. café well-known π 北京".split()
WORDS += "$4.25 3.5 1,200 10 000 1998 12. 7:45 p.m. 555-0142 3/4 <5% 9-4=5 km 2nd IV 2*3 AT&T jo@mail.org".split()
WORDS += ["nega-\ntive", "spring.[4]", "signed.²", ". . .", "end.", "why?", "so,", '"Go!"', "(yes)", "<|speaker:john|>"]


def plain_text(rng):
    words = rng.choices(WORDS, k=rng.randint(1, 40))
    return "We " + "".join(word + rng.choice([" "] * 12 + ["\n", "\r\n", "\n\n", "  "]) for word in words)


def pieces(tts, text):
    synthesis = tts.start(tts.request(text, {"text_wait": math.inf, "pronounce": {"went home": "left", "J.": "Jay"}}))
    return [(piece.symbols, piece.speaker, piece.opens_paragraph) for piece in synthesis.pieces]


def test_plain_text_in_any_fragments_is_spoken_as_the_whole_is(tts):
    for seed in range(300):
        rng = random.Random(seed)
        text = plain_text(rng)
        assert pieces(tts, iter(fragments(rng, text))) == pieces(tts, text), repr(text)
    live = tts.stream(iter(fragments(rng, text)), seed=0, text_wait=math.inf)
    assert b"".join(chunk.pcm16 for chunk in live) == b"".join(chunk.pcm16 for chunk in tts.stream(text, seed=0))


def test_normalising_twice_changes_nothing():
    for seed in range(500):
        text = plain_text(random.Random(seed)).replace("北京", "Rome")  # the rules are for English sentences
        once = ttsbook.normalize(text)
        assert ttsbook.normalize(once) == once, repr(text)


SMALL = {say(number): number for say in (say_cardinal, say_ordinal) for number in range(100)} | {"oh": 0}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}


def digits_heard(said):
    """The digits that a listener would write down."""
    numbers = []
    total = group = None
    takes_a_small_number = False
    for word in [*re.findall(r"[a-z-]+|,", said.lower()), "."]:
        scale = SCALES.get(word.removesuffix("th"))
        if scale and group is not None:
            total, group = (total, group * 100) if scale == 100 else (total + group * scale, 0)
            takes_a_small_number = True
        elif word in SMALL and takes_a_small_number:
            group += SMALL[word]
            takes_a_small_number = False
        elif word != "and" or not takes_a_small_number:
            if group is not None:
                numbers.append(total + group)
            total, group = (0, SMALL[word]) if word in SMALL else (None, None)
            takes_a_small_number = False
    return "".join(map(str, numbers))


# Each # is a number that does not end in 0, and each d is a digit from 1 to 9.
FORMS = ["#", "-#", "#.ddd", "$#", "£#.dd", "# km", "#%", "<#%", "#-#", "#-#-#", "# - #", "#-#=#", "#x#", "#:#", "#^d"]
FORMS += ["ddd-dddd", "1-ddd-ddd-dddd", "+dd ddd dddd", "(ddd) ddd-dddd", "d,ddd,ddd", "dd ddd", "v#.#.#", "B#", "1ddd"]
FORMS += [
    "#.#e-d",
    "# != #",
    "#/1d1",
    "$#-#",
    "# kWh/day",
    "#th",
    "ddd.ddd.d.d",
    "#,d,d",
    "CA ddddd",
    "d:1dEST",
    "#m2 d",
]


def filled(rng, form):
    def number(_):
        return f"{rng.randrange(10 ** rng.randint(0, 7)) or ''}{rng.randint(1, 9)}"

    return re.sub("#", number, re.sub(r"d(?!ay)", lambda _: str(rng.randint(1, 9)), form))


@pytest.mark.parametrize("form", FORMS)
def test_no_value_changes(form):
    rng = random.Random(0)
    for _ in range(60):
        written = filled(rng, form)
        said = ttsbook.normalize(f"We saw {written} there.")
        # The ten of a power is not written, and the 2 of m2 is "square".
        heard = digits_heard(said.replace("times ten to", ""))
        assert heard == re.sub(r"m2|\D", "", written), (written, said)
        assert ("minus" in said) == (form in ("-#", "#-#=#", "#.#e-d")), (written, said)


def test_a_long_sentence_is_not_cut_inside_an_amount():
    for amount in ("$2.5 million", "12 500", "March 3, 1998", "(555) 123-4567", "2 3/4 kg"):
        for length in range(5, 40):
            parts = cut_to_fit(f"{'and so ' * length}it was {amount} or {'so it is ' * 12}", 140)
            assert any(amount in part for part in parts), (amount, length)
