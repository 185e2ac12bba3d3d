"""The figures in the guide to text. The two projects' checkouts are the caller's to get.

python benchmarks/text.py readings NeMo-text-processing > readings.tsv   # each case, to be judged by reading it
python benchmarks/text.py splitting pySBD
python benchmarks/text.py scaling
"""

import ast
import io
import re
import sys
import tempfile
import time
from pathlib import Path

import ttsbook
from ttsbook.text.files import read_text
from ttsbook.text.splitting import clean, sentences
from ttsbook.train.clips import _listed


def letters(text):
    return re.sub(r"[^a-z]", "", text.lower())


def cases_in(path):
    """Each written form and its readings. A line is written~said, or else ~written with its readings below."""
    cases = []
    for line in path.read_text(encoding="utf-8").splitlines():
        written, tilde, rest = line.partition("~")
        if not tilde and cases:
            cases[-1][1].append(line)
        elif written.strip():
            cases.append((written, [rest]))
        elif rest:
            cases.append((rest, []))
    return cases


def readings(checkout):
    """A case is exact if its letters are those of one of the project's own readings."""
    folder = Path(checkout) / "tests/nemo_text_processing/en/data_text_normalization"
    counts = [0, 0]
    for path in sorted(folder.glob("test_cases_*.txt")):
        for written, expected in cases_in(path):
            said = ttsbook.normalize(written)
            is_exact = letters(said) in map(letters, expected)
            counts[is_exact] += 1
            print(path.stem.removeprefix("test_cases_"), int(is_exact), written, said, sep="\t")
    print(f"{counts[1]} of {sum(counts)} are exact", file=sys.stderr)


def splitting(checkout):
    tree = ast.parse((Path(checkout) / "tests/lang/test_english.py").read_text(encoding="utf-8"))
    (table,) = [node.value for node in tree.body if isinstance(node, ast.Assign)]
    cases = [case.args[:2] if isinstance(case, ast.Call) else case.elts for case in table.elts]
    exact = 0
    for number, case in enumerate(cases, 1):
        text, expected = map(ast.literal_eval, case)
        if list(sentences(clean(text))) == list(map(clean, expected)):
            exact += 1
        else:
            print("missed: rule", number)
    print(f"{exact} of {len(cases)} split exactly")


def saved(lines):
    return io.BytesIO("\r\n".join(lines).encode("cp1252"))


def read_prose(count):
    lines = [f"On day {number}, Dr. Lee paid **$4.25** at the café.\r\n" for number in range(count)]
    ttsbook.normalize(read_text(saved(lines)))


def read_pronunciations(count):
    entries = saved(f"Zoë{number} = Zo-ee" for number in range(10 * count))
    ttsbook.normalize("Ask Zoë7 about it. " * count, entries)


def read_subtitles(count):
    cues = [f"{number}\r\n00:00:01,000 --> 00:00:02,000\r\nIt’s at the café.\r\n" for number in range(count)]
    ttsbook.normalize(read_text(saved(cues)))


def read_metadata(count):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "metadata.csv").write_bytes(
            saved(f"a{number}|It’s a café." for number in range(10 * count)).read()
        )
        _listed(Path(folder), [])


def fastest_seconds(work, count):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        work(count)
        times.append(time.perf_counter() - began)
    return min(times)


def scaling():
    for work in (read_prose, read_pronunciations, read_subtitles, read_metadata):
        usual, large = (fastest_seconds(work, count) for count in (400, 4000))
        print(f"{work.__name__:20} {usual:.3f} s, then {large:.3f} s: {large / usual:.1f} times as long")


if __name__ == "__main__":
    {"readings": readings, "splitting": splitting, "scaling": scaling}[sys.argv[1]](*sys.argv[2:])
