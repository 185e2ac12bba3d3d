"""Times `ttsbook serve` on loopback, and looks for leaks.

    python benchmarks/server.py latency     # first audio, directly and with 1, 4 and 16 clients; underruns
    python benchmarks/server.py soak        # 2,000 requests, of which some are dropped and some malformed

The server is a process of its own, with `tiny`. Every request asks for pcm.
"""

import argparse
import gc
import http.client
import json
import multiprocessing
import random
import signal
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import psutil
from peers import everyday_sentences, markdown_table

import ttsbook

RATE = 24_000
BYTES_A_SECOND = 2 * RATE


def run_server(port_pipe: Connection) -> None:
    """What `ttsbook serve` does, with one more route, which counts what is alive."""
    import asyncio

    from ttsbook.engine.async_stream import background_of
    from ttsbook.server.app import create_app, listen, serve

    tts = ttsbook.load("tiny")
    tts.warmup(sample_rate=RATE)
    app = create_app(tts)

    @app.get("/census")
    async def census() -> dict[str, int]:
        gc.collect()
        return {
            "MB": round(psutil.Process().memory_info().rss / 1e6),
            "Python objects": len(gc.get_objects()),
            "Rows": background_of(tts).scheduler.row_count,
            "Threads": threading.active_count(),
            "Tasks": len(asyncio.all_tasks()),
        }

    with listen("127.0.0.1", 0, has_key=False) as listener:
        listener.listen()
        port_pipe.send(listener.getsockname()[1])
        serve(app, listener)


@contextmanager
def server() -> Iterator[int]:
    """The port of a new server."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=run_server, args=(theirs,))
    process.start()
    theirs.close()  # so that we hear of it if the server fails to start
    try:
        yield ours.recv()
    finally:
        psutil.Process(process.pid).send_signal(signal.SIGTERM)
        process.join()


@contextmanager
def request(port: int, body: str | None, path: str = "/v1/audio/speech") -> Iterator[http.client.HTTPResponse]:
    """The response, on a connection of its own."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("GET" if body is None else "POST", path, body, {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            yield response


def speech_body(text: str, **changes: Any) -> str:
    """A request for `text`."""
    return json.dumps(
        {"model": "tts-1", "voice": "alloy", "input": text, "response_format": "pcm", "seed": 0} | changes
    )


class Playback(NamedTuple):
    """What a client met that starts to play at the first byte, with no buffer of its own."""

    first_audio: float
    underruns: int
    ends_at: float  # by `time.perf_counter`


def play(port: int, text: str) -> Playback:
    """Ask for `text`, and follow an imaginary loudspeaker."""
    began = time.perf_counter()
    with request(port, speech_body(text)) as response:
        assert response.status == 200
        content = response.read1(2**20)
        first_audio = time.perf_counter() - began

        playing_until = began + first_audio
        underruns = 0
        now = playing_until
        while content:
            underruns += now > playing_until
            playing_until = max(now, playing_until) + len(content) / BYTES_A_SECOND
            content = response.read1(2**20)
            now = time.perf_counter()
    return Playback(first_audio, underruns, playing_until)


def listen_to(port: int, texts: list[str]) -> list[Playback]:
    """One client, which asks for each text when the one before has played. All clients start together."""
    played = []
    for text in texts:
        played.append(play(port, text))
        time.sleep(max(played[-1].ends_at - time.perf_counter(), 0))
    return played


def direct_first_audio(tts: Any, text: str) -> float:
    """The seconds to first audio with no server."""
    began = time.perf_counter()
    with closing(tts.stream(text, seed=0, sample_rate=RATE)) as stream:
        next(chunk.pcm16 for chunk in stream if len(chunk.audio))
        return time.perf_counter() - began


def latency_row(name: str, waits: list[float], underruns: object) -> list[str]:
    """A line of the table."""
    median = 1000 * statistics.median(waits)
    return [name, str(len(waits)), f"{median:.0f}", f"{1000 * np.percentile(waits, 95):.0f}", str(underruns)]


def latency(args: argparse.Namespace) -> str:
    """The table of first audio and underruns."""
    texts = everyday_sentences(40)
    tts = ttsbook.load("tiny")
    tts.warmup(sample_rate=RATE)

    with server() as port:
        play(port, "The first request is not counted.")
        direct = []
        alone = []
        for text in texts:  # in turn, so that both meet the same machine
            direct.append(direct_first_audio(tts, text))
            time.sleep(0.05)  # our own threads spin for a moment after their work
            alone.append(play(port, text))
            time.sleep(0.05)

        rows = [latency_row("a direct call", direct, "")]
        for count in (1, 4, 16):
            played = alone
            if count > 1:
                shares = [random.Random(client).sample(texts, args.sentences) for client in range(count)]
                with ThreadPoolExecutor(count) as clients:
                    played = [each for own in clients.map(listen_to, [port] * count, shares) for each in own]
            waits = [each.first_audio for each in played]
            rows.append(latency_row(str(count), waits, sum(each.underruns for each in played)))
    return markdown_table(["Clients", "Requests", "First audio, median (ms)", "95th percentile", "Underruns"], rows)


SHORT_TEXTS = ["Yes.", "Go on.", "Thank you.", "Not today.", "It is 4 now."]
MALFORMED = [
    '{"input": ',
    speech_body(""),
    speech_body("?!"),
    speech_body("Hi.", speed=9),
    speech_body("Hi.", voice="nobody"),
    speech_body("Hi. <|pause:x|>"),
    speech_body("a" * 70_000),
]


def soak(args: argparse.Namespace) -> str:
    """The table of what the server holds, after each tenth of the requests. A wrong answer is an error."""
    tts = ttsbook.load("tiny")
    tts.warmup()
    expected = {text: np.frombuffer(tts.say(text, seed=0, sample_rate=RATE).pcm16, "<i2") for text in SHORT_TEXTS}
    long_text = " ".join(everyday_sentences(20))

    def one_request(port: int, number: int) -> None:
        choices = random.Random(number)
        if number % 10 == 0:
            with request(port, choices.choice(MALFORMED)) as response:
                assert response.status in (400, 413), response.status
        elif number % 5 == 1:
            with request(port, speech_body(long_text)) as response:
                assert response.status == 200 and response.read(1000)
        else:
            text = choices.choice(SHORT_TEXTS)
            with request(port, speech_body(text)) as response:
                samples = np.frombuffer(response.read(), "<i2")
            assert len(samples) == len(expected[text]) and np.abs(samples - expected[text].astype(int)).max() <= 1

    def census(port: int) -> dict[str, int]:
        time.sleep(1)  # for the last dropped requests to be noticed
        with request(port, None, "/census") as response:
            return json.load(response)

    with server() as port, ThreadPoolExecutor(8) as clients:
        counts = {0: census(port)}
        for numbers in np.array_split(np.arange(args.requests), 10):
            list(clients.map(one_request, [port] * len(numbers), numbers.tolist()))
            counts[numbers[-1] + 1] = census(port)
    rows = [[str(done), *map(str, alive.values())] for done, alive in counts.items()]
    return markdown_table(["Requests", *counts[0]], rows)


def main() -> None:
    """Print the table that is asked for."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["latency", "soak"])
    parser.add_argument("--sentences", type=int, default=8, help="for each client (default: %(default)s)")
    parser.add_argument("--requests", type=int, default=2000, help="in the soak (default: %(default)s)")
    args = parser.parse_args()
    print(latency(args) if args.what == "latency" else soak(args))


if __name__ == "__main__":
    main()
