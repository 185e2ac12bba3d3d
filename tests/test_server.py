"""The server, on loopback, as OpenAI's own client and a WebSocket client meet it."""

import base64
import http.client
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec

import av
import numpy as np
import openai
import pytest
import soundfile
import uvicorn
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import ttsbook
from ttsbook.cli import main
from ttsbook.engine.async_stream import background_of
from ttsbook.server import Limits, create_app
from ttsbook.server.app import listen
from ttsbook.testing.miniature import load_miniature

TEXT = "Hello there. It costs $3.50, I think."
LONG = "This goes on for a good while longer than anyone would like. " * 60
GOOD = {"model": "tts-1", "voice": "alloy", "input": TEXT, "response_format": "pcm"}
SPEECH = "/v1/audio/speech"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Running:
    def __init__(self, port, service=None):
        self.port = port
        self.service = service
        url = f"http://127.0.0.1:{port}/v1"
        direct = openai.DefaultHttpxClient(trust_env=False)
        self.client = openai.OpenAI(base_url=url, api_key="anything", max_retries=0, http_client=direct)

    def open(self, body=GOOD, path=SPEECH, method="POST", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method, path, content, {"Content-Type": "application/json", "Connection": "close"} | headers)
        return connection.getresponse()

    def get(self, path, **headers):
        return self.open(None, path, "GET", **headers)

    def socket(self, **options):
        return connect(f"ws://127.0.0.1:{self.port}{SPEECH}/stream", proxy=None, max_queue=None, **options)


@contextmanager
def running(tts, **options):
    app = create_app(tts, **options)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
    with listen("127.0.0.1", 0, has_key=False) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started)
            yield Running(listener.getsockname()[1], app.state.service)
            until(lambda: app.state.service.requests == 0 and background_of(tts).scheduler.row_count == 0)
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def server(tts):
    with running(tts) as started:
        yield started


def assert_is_say(content, tts, text=TEXT, sample_rate=24000, **settings):
    """To within one step of sixteen bits, which is how far another order of adding can move a sample."""
    expected = np.frombuffer(tts.say(text, sample_rate=sample_rate, **settings).pcm16, "<i2")
    found = np.frombuffer(content, "<i2")
    assert len(found) == len(expected) and np.abs(found.astype(int) - expected).max() <= 1


def refusal(response):
    error = json.loads(response.read())["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return response.status, error["message"]


def test_pcm_is_says_alone_and_under_load(server, tts):
    def ask(seed):
        return server.client.audio.speech.create(**GOOD, extra_body={"seed": seed}).read()

    assert_is_say(ask(0), tts, seed=0)
    with ThreadPoolExecutor(12) as clients:
        for seed, content in enumerate(clients.map(ask, range(24))):
            assert_is_say(content, tts, seed=seed)


@pytest.mark.parametrize("name", [openai.omit, "mp3", "opus", "aac", "flac", "wav"])
def test_every_format_holds_the_speech(server, tts, name):
    request = GOOD | {"response_format": name, "voice": "john", "speed": 1.5, "instructions": "Whisper it."}
    with server.client.audio.speech.with_streaming_response.create(**request, extra_body={"seed": 1}) as response:
        content = b"".join(response.iter_bytes())
    with av.open(io.BytesIO(content)) as file:
        codec = file.streams.audio[0].codec.canonical_name
        resampler = av.AudioResampler("flt", "mono", 24000)
        audio = np.concatenate([part.to_ndarray()[0] for frame in file.decode() for part in resampler.resample(frame)])
    assert codec == {openai.omit: "mp3", "wav": "pcm_s16le"}.get(name, name)

    expected = tts.say(TEXT, "john", 1, speed=1.5, sample_rate=24000).audio
    assert -50 <= len(audio) - len(expected) < 2400
    likeness = (
        np.correlate(np.pad(audio, 100), expected, "valid").max() / np.linalg.norm(audio) / np.linalg.norm(expected)
    )
    assert likeness > 0.95
    if name in ("wav", "flac"):
        assert len(soundfile.read(io.BytesIO(content))[0]) == len(expected) and content.count(b"RIFF") == (
            name == "wav"
        )


def test_server_sent_events(server, tts):
    request = GOOD | {"stream_format": "sse"}
    with server.client.audio.speech.with_streaming_response.create(**request, extra_body={"seed": 2}) as response:
        assert response.headers["content-type"] == "text/event-stream"
        *deltas, done = [json.loads(line.removeprefix("data: ")) for line in response.iter_lines() if line]
    assert len(deltas) > 3 and {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert done["type"] == "speech.audio.done" and done["usage"].keys() == {
        "input_tokens",
        "output_tokens",
        "total_tokens",
    }
    assert_is_say(b"".join(base64.b64decode(delta["audio"]) for delta in deltas), tts, seed=2)


def test_openais_names_are_ours(server):
    assert [model.id for model in server.client.models.list()][:2] == ["tiny", "tts-1"]
    assert server.client.models.retrieve("gpt-4o-mini-tts-2025-12-15").object == "model"
    voices = json.load(server.get("/v1/audio/voices"))["data"]
    assert [voice["id"] for voice in voices] == ["ljspeech", "john"] and sum(len(v["aliases"]) for v in voices) == 13
    assert server.client.audio.speech.create(**GOOD | {"model": "tiny", "voice": {"id": "john"}}).read()
    assert json.load(server.get("/health"))["status"] == "ok"

    with pytest.raises(openai.NotFoundError) as raised:
        server.client.audio.speech.create(**GOOD | {"model": "Qwen/Qwen3-TTS-12Hz-0.6B-Base"})
    assert raised.value.code == "model_not_found" and raised.value.param == "model"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (GOOD | {"input": ""}, 400, "input"),
        (GOOD | {"input": "?!"}, 400, "no words"),
        (GOOD | {"input": "a " * 2049}, 400, "the limit is 4,096"),
        (GOOD | {"input": "Привет, как у тебя дела?"}, 400, "English"),
        (GOOD | {"input": "Hi \ud800"}, 400, "input"),
        (GOOD | {"input": "Hi. <|pause:20|> <|pause:20|>"}, 400, "add up to 40"),
        (GOOD | {"input": "Hi. <|pause:x|>"}, 400, "a pause is written"),
        (GOOD | {"input": "Hi. <|speaker:7|> No."}, 400, "no speaker 7"),
        (GOOD | {"speed": 4.1}, 400, "speed"),
        (GOOD | {"speed": float("nan")}, 400, "speed"),
        (GOOD | {"seed": -1}, 400, "seed"),
        (GOOD | {"response_format": "wma"}, 400, "response_format"),
        (GOOD | {"voice": "nobody"}, 400, "the voices are ljspeech, john"),
        ({"input": "Hi."}, 400, "model"),
        (b'{"input": ', 400, "JSON"),
        (b"[" * 60_000, 400, "body"),
        (b"\xff\xfe\x00", 400, "body"),
        (b" " * 70_000, 413, "65,536"),
        (iter([b" " * 40_000] * 2), 413, "65,536"),
    ],
    ids=range(19),
)
def test_bad_requests_are_refused_in_openais_shape(server, body, status, cause):
    found, message = refusal(server.open(body))
    assert found == status and cause in message


def test_other_mistakes_have_that_shape_too(server):
    assert refusal(server.get("/nowhere"))[0] == 404 and refusal(server.get(SPEECH))[0] == 405


def test_saved_voices_are_offered_by_name_and_no_file_can_be_named(tts, tmp_path):
    mini = ttsbook.load("mini")
    voice = ttsbook.Voice(tts.say("This is how I speak.", "john", 0), "This is how I speak.")
    (tmp_path / "voices").mkdir()
    for path in (tmp_path / "voices" / "Me.voice", tmp_path / "secret.voice"):
        voice.save(path)
    (tmp_path / "voices" / "._Me.voice").write_text("what macOS leaves")

    with running(mini, voices=tmp_path / "voices") as server:
        assert_is_say(server.open(GOOD | {"voice": "me", "seed": 0}).read(), mini, voice=voice, seed=0)
        assert_is_say(server.open(GOOD | {"voice": "alto", "seed": 0}).read(), mini, voice="alto", seed=0)
        for name in (str(tmp_path / "secret.voice"), "../secret", f"http://127.0.0.1:{server.port}/me.wav"):
            assert refusal(server.open(GOOD | {"voice": name}))[0] == 400
    with pytest.raises(ValueError, match=r"Me\.voice.*cannot clone"):
        create_app(tts, voices=tmp_path / "voices")


@pytest.mark.filterwarnings("ignore:the speech was cut short")
@pytest.mark.parametrize(("name", "obeys"), [("qwen3-design", True), ("qwen3", False)])
def test_instructions_reach_a_model_that_takes_them(name, obeys):
    with running(load_miniature(name)) as server:
        request = GOOD | {"input": "Hi.", "seed": 7}
        plain, instructed = (server.open(request | more).read() for more in ({}, {"instructions": "Sadly."}))
        assert "/" not in json.load(server.get("/v1/models"))["data"][0]["id"]
    assert len(instructed) > 1000 and (plain != instructed) == obeys


def test_the_key_and_the_origin_are_checked(tts):
    key = {"Authorization": "Bearer sesame"}
    with running(tts, api_key="sesame", allowed_origins=["https://ours.example/"]) as server:
        with pytest.raises(openai.AuthenticationError):
            server.client.audio.speech.create(**GOOD)
        assert server.get("/v1/models", Authorization="Bearer sésame").status == 401
        assert server.get("/health").status == 200 and server.open(**key).status == 200

        for origin in ("https://theirs.example", "null", f"http://127.0.0.1:{server.port}"):
            assert refusal(server.open(Origin=origin, **key))[0] == 403
        asking = {"Origin": "https://ours.example", "Access-Control-Request-Method": "POST"}
        assert server.open(None, method="OPTIONS", **asking).status == 200
        assert server.open(Origin="https://ours.example", **key).headers["access-control-allow-origin"]

        for options in ({}, {"additional_headers": key, "origin": "https://theirs.example"}):
            with pytest.raises(InvalidStatus, match="403"):
                server.socket(**options)
        with server.socket(subprotocols=["ttsbook", "bearer.sesame"], origin="https://ours.example") as socket:
            assert socket.subprotocol == "ttsbook"


def test_a_full_server_refuses_at_once_and_a_client_that_leaves_frees_its_place(tts):
    gate, frames = threading.Event(), []
    hook = tts.network.main_head.register_forward_hook(lambda *_: frames.append(gate.wait(60)))
    with hook, running(tts, limits=Limits(requests=1)) as server:
        waiting = http.client.HTTPConnection("127.0.0.1", server.port)
        waiting.request("POST", SPEECH, json.dumps(GOOD | {"input": LONG}), {"Content-Type": "application/json"})
        until(lambda: server.service.requests == 1)
        busy = server.open()
        assert busy.headers["retry-after"] and refusal(busy)[0] == 429

        waiting.close()  # before its first byte
        until(lambda: server.service.requests == 0)
        gate.set()
        until(lambda: background_of(tts).scheduler.row_count == 0)
        assert len(frames) <= 2

        with server.open(GOOD | {"input": LONG}) as response:  # and in mid-stream
            response.read(1000)
    assert len(frames) < 200  # of some 4,000


def test_a_client_that_stalls_is_let_go(tts):
    with running(tts, limits=Limits(patience=0.3)) as server:
        assert refusal(server.open(b"{", **{"Content-Length": "100"}))[0] == 408
        with server.socket() as socket, pytest.raises(ConnectionClosed, match="idle"):
            socket.recv(30)

        unread = server.open(GOOD | {"input": "Hi. <|pause:25|> " + LONG, "speed": 0.25})
        until(lambda: server.service.requests == 0)
        with pytest.raises(http.client.IncompleteRead):
            unread.read()


def test_a_failure_in_mid_stream_is_not_taken_for_the_end(server):
    request = GOOD | {"input": "This is fine. " * 2}
    calls = []

    def fail_later(*_):
        calls.append(1)
        if len(calls) % 10 == 0:
            raise KeyError("/a/private/path")

    with server.service.tts.network.main_head.register_forward_hook(fail_later):
        with pytest.raises(http.client.IncompleteRead):
            server.open(request).read()
        last = server.open(request | {"stream_format": "sse"}).read().splitlines()[-2]
    assert b'"server_error"' in last and b"private" not in last and server.open().read()


def send(socket, kind, **fields):
    socket.send(json.dumps({"type": kind, **fields}))


def receive_until(socket, is_enough):
    """The audio, the words, and the message that was enough."""
    audio, words = b"", []
    while True:
        message = socket.recv(60)
        if isinstance(message, bytes):
            audio += message
            continue
        message = json.loads(message)
        words += message.get("words", [])
        if is_enough(message):
            return audio, words, message


def is_ending(message):
    return message["type"] != "words"


def test_a_socket_speaks_text_as_it_is_written(server, tts):
    with server.socket() as socket:
        send(socket, "settings", voice="john", seed=4, sample_rate=16000, text_wait=30)
        for start in range(0, len(TEXT), 5):
            send(socket, "text", text=TEXT[start : start + 5])
        send(socket, "end")
        audio, words, ending = receive_until(socket, is_ending)
        assert ending == {"type": "done", "stop_reason": "end"}
        assert_is_say(audio, tts, voice="john", seed=4, sample_rate=16000)
        assert [tuple(word.values()) for word in words] == list(tts.say(TEXT, "john", 4).words)

        send(socket, "settings", encoding="mulaw", sample_rate=8000)
        send(socket, "text", text="no stop here")
        send(socket, "flush")
        audio, words, _ = receive_until(socket, lambda message: message["words"][-1]["word"] == "here")
        assert words[-1]["end"] - 0.1 < len(audio) / 8000 < words[-1]["end"] + 0.6


def test_a_socket_can_cancel_and_go_on(server):
    with server.socket() as socket:
        send(socket, "text", text=LONG)
        _, words, _ = receive_until(socket, lambda message: message["words"][-1]["end"] > 2)
        send(socket, "cancel", seconds=words[2]["end"] + 0.001)
        assert receive_until(socket, is_ending)[2] == {"type": "cancelled", "heard": "This goes on"}
        until(lambda: background_of(server.service.tts).scheduler.row_count == 0)

        mistakes = ["{", b"\x00", '{"type": "shout"}', '{"type": "end"}', '{"type": "settings", "voice": "/etc"}']
        for mistake in [*mistakes, json.dumps({"type": "text", "text": LONG * 2})]:
            socket.send(mistake)
            assert json.loads(socket.recv(60))["fatal"] is False
        for text, kind in [("...", "error"), ("Still here.", "done")]:
            send(socket, "text", text=text)
            send(socket, "end")
            assert receive_until(socket, is_ending)[2]["type"] == kind


def test_the_command_finishes_what_is_in_flight_on_sigterm(tts):
    command = [sys.executable, "-m", "ttsbook", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert "http://127.0.0.1:" in line
            server = Running(int(line.rpartition(":")[2].split("/")[0]))
            with server.socket() as socket:
                send(socket, "text", text="One more. ")
                socket.recv(60)
                response = server.open(GOOD | {"input": LONG[:610], "seed": 0})
                process.send_signal(signal.SIGTERM)
                assert_is_say(response.read(), tts, LONG[:610], seed=0)
                time.sleep(0.3)
                send(socket, "end")
                assert receive_until(socket, is_ending)[2]["type"] == "done"
            assert process.wait(60) == 0 and process.stderr.read() == ""
        finally:
            process.kill()


def test_the_command_says_what_is_wrong(server, monkeypatch, capsys):
    assert main(["serve", "--port", str(server.port)]) == 2 and "cannot listen" in capsys.readouterr().err
    assert main(["serve", "--port", "0", "--api-key", ""]) == 2 and "API key" in capsys.readouterr().err
    monkeypatch.setattr("ttsbook.cli.serving.find_spec", lambda name: None if name == "fastapi" else find_spec(name))
    assert main(["serve"]) == 2 and 'pip install ".[serve]"' in capsys.readouterr().err


def test_another_address_with_no_key_gets_a_warning(monkeypatch):
    monkeypatch.setattr("socket.socket.bind", lambda self, address: None)  # so that nothing leaves loopback
    with pytest.warns(UserWarning, match="no API key"):
        listen("0.0.0.0", 0, has_key=False).close()


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"http://127.0.0.1:{server.port}/openapi.json"]
    command += ["--checks", "not_a_server_error", "--max-examples", "150", "--seed", "0"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"NO_PROXY": "*"}, capture_output=True, text=True)
    assert done.returncode == 0 and "Tested: 5" in done.stdout, done.stdout[-3000:] + done.stderr[-1000:]
