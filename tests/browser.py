"""Headless Chromium, and the servers on loopback that it is pointed at."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    "--autoplay-policy=no-user-gesture-required",
]
# Notes every buffer that a page books, and what the player said at that moment.
SPY = """
window.booked = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when) {
  const { length, sampleRate } = this.buffer;
  booked.push({ when, length, sampleRate, now: this.context.currentTime, clock: Date.now() / 1000 });
  window.context = this.context;
  return start.call(this, when);
};
"""


def needs(program):
    path = shutil.which(program)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{program} is not installed")
    return path


@contextmanager
def chromium(*more_flags):
    path = needs("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*FLAGS, *more_flags])


def new_page(browser, scheme="light"):
    """A page that keeps its console's errors, and that may reach nothing but loopback."""
    page = browser.new_page(viewport={"width": 1100, "height": 1000}, color_scheme=scheme)
    page.problems = []
    page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
    page.on("pageerror", lambda error: page.problems.append(str(error)))

    def refuse(route):
        page.problems.append(f"asked the network for {route.request.url}")
        route.abort()

    page.route(lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"), refuse)
    page.add_init_script(SPY)
    page.set_default_timeout(60_000)
    return page


@contextmanager
def serving(arguments, path="", **options):
    """Run a Python module whose `arguments` name a {port}, and give its address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *(argument.format(port=port) for argument in arguments)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        for _ in range(600):
            with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/{path}"):
                break
            assert server.poll() is None, f"{command} has stopped"
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def photograph(element, name):
    """With SCREENSHOTS set to a folder, the tests leave a picture of each widget there."""
    folder = os.environ.get("SCREENSHOTS")
    if folder:
        element.screenshot(path=Path(folder) / f"{name}.png")
