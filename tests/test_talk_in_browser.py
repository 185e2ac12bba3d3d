"""`ui.talk` in JupyterLab, with a clip for a microphone, and the real Whisper, SmolLM2 and mini."""

import re

import numpy as np
import pytest
import soundfile
from browser import chromium, photograph
from playwright.sync_api import expect
from test_widgets_in_browser import server  # noqa: F401

import ttsbook

pytestmark = [pytest.mark.slow, pytest.mark.browser]
QUESTION = "Tell me a long story about the sea."


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    speech = ttsbook.load().say(QUESTION, "john", seed=0, sample_rate=48000)
    clip = tmp_path_factory.mktemp("microphone") / "question.wav"
    soundfile.write(clip, np.pad(speech.audio, (24000, 480000)), 48000, "PCM_16")
    with chromium(f"--use-file-for-fake-audio-capture={clip}") as launched:
        yield launched


def test_two_turns_of_which_the_first_is_interrupted(server):  # noqa: F811
    lab = server.open("talk")
    lab.run(
        "import transformers, warnings; transformers.logging.disable_progress_bar(); warnings.simplefilter('ignore')"
    )
    lab.run("from ttsbook import ui; panel = ui.talk(max_tokens=24)")
    view = lab.show("panel")
    log = view.get_by_role("log")

    view.get_by_role("button", name="Speak").press("Enter")
    expect(view.get_by_role("button", name="Done speaking")).to_be_visible()
    lab.page.wait_for_timeout(4500)
    view.get_by_role("button", name="Done speaking").press("Enter")

    lab.page.wait_for_function("booked.length && context.currentTime > booked[0].when + 1", timeout=120_000)
    view.get_by_role("button", name="Interrupt").press("Enter")
    expect(log.locator("b")).to_have_text(re.compile("story about the sea", re.IGNORECASE))
    expect(log.locator("del")).to_have_text(re.compile(r"\w"))
    photograph(view, "talk-interrupted")

    view.get_by_label("Question").fill("Thank <b>you</b>.")
    view.get_by_label("Question").press("Enter")
    expect(log.locator("p")).to_have_count(2, timeout=120_000)
    expect(log).to_contain_text("Thank <b>you</b>.")
    expect(view.locator("svg")).to_contain_text(["cache"])
    photograph(view, "talk-second-turn")

    claims = """
first, second = panel.assistant.turns
assert first.interrupted and 0 < len(first.heard) < len(first.written) and not second.interrupted
assert panel.assistant.remembered == [first.heard, second.written.strip()]
'all true'
"""
    expect(lab.run(claims)).to_contain_text("all true")
    assert lab.page.problems == []
