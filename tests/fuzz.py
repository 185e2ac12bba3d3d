"""Seeded fuzzers for what reads users' text and files. The tests run each briefly; this runs one for longer:

python tests/fuzz.py normalizer 600     # or splitter, documents, pronunciations, voices; and the seconds
"""

import faulthandler
import functools
import io
import itertools
import random
import re
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

import ttsbook
from ttsbook.text.live import phrases
from ttsbook.text.markup import MarkupFilter
from ttsbook.text.normalization import read_aloud
from ttsbook.text.pronunciations import Respeller
from ttsbook.text.splitting import clean, cut_to_fit, sentences

SCRAPS = [*"    \n\n.?!,:-/'\"*_#[]()$£€%&|<>=+^~@°\r\t…—–−。²⁶⁻½⅝٣πΩμſİº\u00ad\u200b\u0301\0\ud800🎉"]
SCRAPS += (
    "<|speaker:1|> Dr. No. a.m. pm May jan Word a I IV MCM xiv King Chapter page 0 1 05 12 31 1998 000 th s".split()
)
SCRAPS += "km m2 kWh e USD Rs call CA www. .com 0x million 1. 2.) • St. U.S. The".split()
SCRAPS += ["AT LAST", "9" * 40, "x" * 50, " 000", "-555", ":30", ",000", " . . ."]
MARKUP = (
    "]( ``` ~~~ --- <p> </p> <b <!-- --> <![ <![CDATA[ ]]> <? <pre> <code> <li> <ol <td> <sup> </sup> &# &amp;".split()
)
MARKUP += ["<speak>", "<break time='1s'/>", "<say-as interpret-as='date' format='dmy'>", "</say-as>", "    ", "|---|"]
MARKUP += ["<say-as interpret-as='number'>", "<script>", "WEBVTT\n", "00:01,000 --> 00:02,000\n", '<a href="', "\n> "]


def scraps(rng, choices=SCRAPS):
    return "".join(rng.choices(choices, k=rng.randint(0, 30)))


def fragments(rng, text):
    cuts = sorted(rng.choices(range(len(text) + 1), k=rng.randint(0, len(text))))
    return [text[start:stop] for start, stop in itertools.pairwise([0, *cuts, len(text)])]


def normalizer(rng):
    text = clean(scraps(rng))
    said = read_aloud(text)
    assert not re.search(r"\d", said), repr(text)
    assert said.lower().count("word") >= text.count("Word"), repr(text)


def splitter(rng):
    text = scraps(rng, SCRAPS + MARKUP)
    limit = rng.randint(1, 80)
    parts = [part for sentence in sentences(clean(text)) for part in cut_to_fit(sentence, limit)]
    assert "".join("".join(parts).split()) == "".join(clean(text).split()), repr(text)
    assert all(0 < len(part) <= limit for part in parts), repr(text)

    whole = list(phrases(MarkupFilter()([text]), 60))
    assert whole == list(phrases(MarkupFilter()(fragments(rng, text)), 60)), repr(text)


def documents(rng):
    text = scraps(rng, SCRAPS + 3 * MARKUP)
    try:
        ttsbook.normalize(text)
    except ValueError as error:
        assert re.search("nested too deeply|a break is written", str(error)), repr(text)


def pronunciations(rng):
    lines = [scraps(rng)[: rng.randint(0, 8)] + rng.choice([" = say", "=", "\tso # why", ""]) for _ in range(2)]
    content = "\n".join(lines).encode(rng.choice(["utf-8", "utf-16", "cp1252"]), "replace")
    try:
        respell = Respeller(io.BytesIO(content))
    except ValueError as error:
        assert re.search("pronunciation|the text is", str(error)), content
        return
    text = scraps(rng) + lines[0]
    parts = list(respell.parts(fragments(rng, text)))
    assert "".join(written for written, _ in parts) == text, content
    assert "".join(respelling or written for written, respelling in parts) == respell(text), (content, text)


@functools.cache
def saved_voices():
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name) / "a.voice"
    contents = []
    for voice in (ttsbook.Voice((np.ones(20), 16000), "Hi."), ttsbook.Voice.from_codes(np.ones((2, 3), int), "Hi.")):
        voice.save(path)
        contents.append(path.read_bytes())
    return folder, path, contents


def voices(rng):
    _, path, contents = saved_voices()
    content = bytearray(rng.choice(contents))
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(content))
        content[place : place + rng.choice([1, 1, 1, 0, 9])] = [rng.choice([rng.randrange(256), *b'0189"FIU,[]'])]
    path.write_bytes(content[: rng.choice([None, None, rng.randrange(len(content))])])
    with suppress(ValueError):  # anything else is a crash
        ttsbook.Voice.load(path).identity()


FUZZERS = {each.__name__: each for each in (normalizer, splitter, documents, pronunciations, voices)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fuzzer = FUZZERS[sys.argv[1]]
    deadline = time.monotonic() + float(sys.argv[2])
    for seed in itertools.count():
        faulthandler.dump_traceback_later(20, exit=True)  # a hang
        fuzzer(random.Random(seed))
        if time.monotonic() > deadline:
            break
    print(f"{sys.argv[1]}: {seed + 1:,} cases, with no crash and no hang")
