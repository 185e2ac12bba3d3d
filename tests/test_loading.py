"""Loading published checkpoints: from a stand-in for the hub, and from damaged folders."""

import errno
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

import ttsbook
from ttsbook.loading import hardware
from ttsbook.loading.hub import Checkpoint
from ttsbook.testing.miniature import write_miniature

pytestmark = pytest.mark.filterwarnings("ignore:the speech was cut short", "ignore:Fish Speech is under")
COMMIT = "1234" * 10


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the folders under `hub.root` as the hub does, and notes what is fetched."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            repository, _, rest = self.path[1:].partition("/resolve/")
            path = server.root / repository / rest.partition("/")[2]
            content = path.read_bytes() if rest and path.is_file() else b""
            found, known = rest and path.is_file(), (server.root / repository).is_dir()
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
            is_gated = repository.startswith("gated/")
            self.send_response(403 if is_gated else 404 if not found else 206 if start else 200)
            if is_gated:
                self.send_header("X-Error-Code", "GatedRepo")
            elif not found:
                self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content) - start))
            if start:
                self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
            self.end_headers()
            if found and self.command == "GET":
                server.fetched.append(rest.partition("/")[2])
                server.starts.append(start)
                self.wfile.write(content[start : server.break_at])
                server.break_at = None

        def do_GET(self):
            self.do_HEAD()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.fetched, address = tmp_path / "hub", [], f"http://127.0.0.1:{server.server_port}"
        server.starts, server.break_at = [], None
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("kind", "name", "repository"),
    [
        ("qwen3", "qwen3-tts-0.6b", "Qwen/Qwen3-TTS-12Hz-0.6B-Base"),
        ("qwen3-custom", "someone/their-own", "someone/their-own"),
        ("fish", "fish-s2", "fishaudio/s2-pro"),
    ],
)
def test_the_hub_gives_only_what_is_needed_and_the_cache_works_offline(hub, kind, name, repository):
    folder = write_miniature(kind, hub.root / repository)
    needed = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    for extra in ("README.md", "pytorch_model.bin", "modeling.py", "old.safetensors"):
        (folder / extra).write_text("not needed")
    wanted = ttsbook.load(folder).say("Hello.", seed=0, max_frames=3).codes
    assert torch.equal(ttsbook.load(name).say("Hello.", seed=0, max_frames=3).codes, wanted)
    assert sorted(hub.fetched) == needed
    hub.shutdown()
    hub.server_close()
    assert torch.equal(ttsbook.load(name).say("Hello.", seed=0, max_frames=3).codes, wanted)


def test_hub_failures_name_their_cause(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the client waits between its retries
    (write_miniature("fish", hub.root / "fishaudio/s2-pro") / "codec.pth").unlink()
    for name, message in [("no/body", "no model 'no/body'"), ("fish-s2", "lacks the file codec.pth")]:
        with pytest.raises(OSError, match=message):
            ttsbook.load(name)
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ConnectionError, match=r"Qwen3-TTS-12Hz-0.6B-Base.*network"):
        ttsbook.load("qwen3-tts-0.6b")


def test_the_size_and_the_licence_come_before_the_first_byte_and_only_then(hub, caplog):
    write_miniature("qwen3", hub.root / "Qwen/Qwen3-TTS-12Hz-0.6B-Base")
    fetched_by_then = []
    caplog.handler.addFilter(
        lambda record: record.name != "ttsbook.loading.hub" or not fetched_by_then.append(len(hub.fetched))
    )
    for _ in range(2):
        ttsbook.load("qwen3-tts-0.6b")
    assert fetched_by_then == [0] and "about 2.5 GB in all; its licence is Apache-2.0" in caplog.text


def test_a_broken_download_goes_on_from_where_it_stopped(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
    content = bytes(range(256)) * 400
    (hub.root / "some/body").mkdir(parents=True)
    (hub.root / "some/body/weights.bin").write_bytes(content)
    hub.break_at = 50_000
    assert Checkpoint("some/body").file("weights.bin").read_bytes() == content
    assert hub.starts == [0, 50_000]


def test_gated_misspelt_full_and_offline_each_get_their_own_message(hub, monkeypatch):
    write_miniature("qwen3", hub.root / "Qwen/Qwen3-TTS-12Hz-0.6B-Base")
    with pytest.raises(PermissionError, match="is gated: accept its terms"):
        ttsbook.load("gated/model")
    with pytest.raises(ValueError, match=r"did you mean 'qwen3-tts-0\.6b'"):
        ttsbook.load("qwen-tts-0.6b")

    def on_a_full_disk(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("huggingface_hub.file_download.http_get", on_a_full_disk)
    with pytest.raises(OSError, match=r"too full for config\.json"):
        ttsbook.load("qwen3-tts-0.6b")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ConnectionError, match="HF_HUB_OFFLINE is set"):
        ttsbook.load("qwen3-tts-0.6b")


def test_too_little_memory_is_found_before_the_weights_are_fetched(hub, monkeypatch):
    write_miniature("qwen3", hub.root / "Qwen/Qwen3-TTS-12Hz-0.6B-Base")
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 1000)
    with pytest.raises(MemoryError, match=r"too little memory.*GB is free"):
        ttsbook.load("qwen3-tts-0.6b")
    assert hub.fetched and not any(name.endswith(".safetensors") for name in hub.fetched)


@pytest.mark.parametrize(("generation", "dtype"), [(7, torch.float16), (8, torch.bfloat16), (9, torch.bfloat16)])
def test_auto_precision_goes_by_the_gpus_generation(generation, dtype, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (generation, 5))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda *_: True)
    assert hardware.auto_dtype(torch.device("cuda"), 10**9) == dtype


@pytest.mark.parametrize(
    ("kind", "file", "tensor"),
    [
        ("qwen3", "model.safetensors", "talker.model.layers.1.self_attn.v_proj.weight"),
        ("qwen3", "speech_tokenizer/model.safetensors", "decoder.decoder.2.block.0.beta"),
        (
            "qwen3",
            "speech_tokenizer/model.safetensors",
            "encoder.quantizer.acoustic_residual_vector_quantizer.layers.3.codebook.embed_sum",
        ),
        ("fish", "model-00002-of-00002.safetensors", "audio_decoder.layers.0.feed_forward.w3.weight"),
        ("fish", "codec.pth", "decoder.model.2.block.1.conv.parametrizations.weight.original0"),
        ("fish", "codec.pth", "decoder.model.2.block.1.conv.parametrizations.weight.original1"),
        ("fish", "codec.pth", "quantizer.post_module.layers.0.feed_forward.w2.weight"),
    ],
)
def test_a_faulty_tensor_is_named_as_its_file_names_it(kind, file, tensor, tmp_path):
    path = write_miniature(kind, tmp_path) / file
    read, write = (torch.load, torch.save) if file.endswith(".pth") else (load_file, save_file)
    good = {name: value.clone() for name, value in read(path).items()}
    for tensors, message in [
        ({name: value for name, value in good.items() if name != tensor}, f"lacks {tensor}"),
        (good | {"surplus.weight": torch.ones(2)}, "unused tensor surplus.weight"),
        (good | {tensor: good[tensor][1:].clone()}, f"has {tensor} as"),
    ]:
        write(tensors, path)
        with pytest.raises(ValueError, match=message):
            ttsbook.load(tmp_path)


@pytest.mark.parametrize("kind", ["qwen3", "fish"])
def test_every_file_is_named_when_it_is_cut_short_or_missing(kind, tmp_path):
    for path in [path for path in write_miniature(kind, tmp_path).rglob("*") if path.is_file()]:
        if content := path.read_bytes():
            path.write_bytes(content[: len(content) // 2])
            with pytest.raises(ValueError, match=f"{path.name}.*cut short"):
                ttsbook.load(tmp_path)
        path.unlink()
        with pytest.raises((OSError, ValueError), match=path.name.removesuffix(".index.json")):
            ttsbook.load(tmp_path)
        path.write_bytes(content)


def test_configs_that_we_cannot_run_are_refused_by_name(tmp_path):
    path = write_miniature("fish", tmp_path) / "config.json"
    config = json.loads(path.read_text())
    for changed, message in [
        (config | {"model_type": "dual_ar"}, "before S2"),
        (config | {"text_config": config["text_config"] | {"use_moe": True}}, "use_moe"),
        ({key: value for key, value in config.items() if key != "text_config"}, "lacks 'text_config'"),
    ]:
        path.write_text(json.dumps(changed))
        with pytest.raises(ValueError, match=message):
            ttsbook.load(tmp_path)


def test_qwen3s_defaults_and_limits_come_from_its_files(tmp_path):
    folder, random_state = write_miniature("qwen3-custom", tmp_path), torch.get_rng_state()
    (folder / "generation_config.json").write_text('{"do_sample": false, "subtalker_dosample": false}')
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"tts_model_size": "0b6"}))
    tts = ttsbook.load(folder)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.equal(*(tts.say("Hello.", seed=seed, max_frames=4).codes for seed in (1, 2)))
    with pytest.raises(ValueError, match=r"1\.7B"):
        tts.say("Hello.", instruct="Slowly.")
