"""`miai play`: its API, and whole games in headless Chromium."""

import os
import shutil
import subprocess
from pathlib import Path

import games
import numpy as np
import pytest
import urllib3
from helpers import command, untrained_model

pytestmark = pytest.mark.slow
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    for name in ("chess", "shogi", "nim"):
        where = {"out": folder / name, "push_to": folder / "saved_models", "name": name, "module": games.__file__}
        untrained_model(name, **where)
    arguments = command("play", "--port", 0, "--module", games.__file__)
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.terminate()
        assert server.wait(60) == 0


class Player:
    """Uses the page as a person does."""

    def __init__(self, page):
        self.page = page

    def settle(self):
        self.page.locator("body:not([data-state=busy])[data-state]").wait_for()
        return self.page.locator("#position").input_value()

    def choose(self, **selections):
        for name, value in selections.items():
            self.page.select_option(f"#{name}", str(value))
            self.settle()

    def click(self, *targets):
        for target in targets:
            self.page.click(f'[data-cell="{target[0]},{target[1]}"]' if isinstance(target, tuple) else target)
        return self.settle()

    def load(self, position):
        self.page.fill("#position", position)
        return self.click("text=Load position")

    def play_out(self):
        """At random, by what the page offers. Returns the last status."""
        rng = np.random.default_rng(0)
        while self.page.get_attribute("body", "data-state") != "over":
            names = self.page.evaluate("[...document.querySelectorAll('.cell.active')].map(each => each.dataset.cell)")
            self.click(tuple(rng.choice(names).split(",")) if names else "#choices button")
        return self.page.text_content("#status")

    def saved(self):
        with self.page.expect_download() as download:
            self.page.click("#save")
        return download.value.suggested_filename, Path(download.value.path()).read_text()


@pytest.fixture
def player(address):
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM).new_page(viewport={"width": 1180, "height": 760})
        problems = []
        page.set_default_timeout(120_000)
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith(address) or problems.append(request.url))
        page.goto(address)
        Player(page).settle()
        yield Player(page)
        assert not problems


def photograph(player, name):
    """Set MIAI_SCREENSHOTS to a folder to look at them."""
    if folder := os.environ.get("MIAI_SCREENSHOTS"):
        player.page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def test_whole_games_and_special_moves_in_a_browser(player):
    page = player.page
    player.choose(model="alphazero-go9", strength=800, overlay="values")
    position = player.load("E5 C3 D3 C4 D6 G5 C2 B2 D2 B6")
    page.locator(".mark").first.wait_for()
    photograph(player, "go")
    player.choose(strength=0, overlay="")
    assert player.click((2, 6)).startswith(f"{position} G7 ") and player.click("#undo") == position
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    photograph(player, "phone")
    page.set_viewport_size({"width": 1180, "height": 760})
    assert player.play_out().startswith("White wins by")
    assert len(page.get_attribute("#graph polyline", "points").split()) > 40
    name, record = player.saved()
    assert name == "game.sgf" and "PB[You]" in record

    player.choose(model="chess", strength=30)
    player.load("6nb/5Ppk/7p/8/8/8/8/K5R1 w - - 0 1")
    player.click((1, 5), (0, 5))
    assert page.locator("#choices button").count() == 4
    photograph(player, "chess")
    assert player.click("[title=f7f8n]").endswith("moves f7f8n") and page.text_content("#status") == "White wins"
    assert "1. f8=N# 1-0" in player.saved()[1]
    player.load("<b>8/8</b> w - -")
    assert "'<' is no piece" in page.text_content("#error")

    player.choose(model="shogi", side=1, overlay="variation")
    player.load("7g7f 3c3d 8h2b+")
    assert "3a2b" in player.click((0, 6), (1, 7))
    page.locator(".mark").first.wait_for()
    photograph(player, "shogi")
    player.load("k8/9/9/9/9/9/4p4/9/4K4 w g 1")
    assert player.click("#near-hand button", (7, 4)).endswith("G*5h") and page.text_content("#status") == "White wins"

    player.choose(model="nim", strength=800)
    assert player.play_out() == "First player wins"


def test_the_server_refuses_what_the_page_would_not_send(address):
    def post(body, **headers):
        response = urllib3.request("POST", f"{address}api/analysis", json=body, headers=headers or None, timeout=120)
        return response.status, response.data.decode()

    assert address.startswith("http://127.0.0.1:")
    assert post({"model": "chess", "position": "e2e4"})[0] == 200
    assert post({"model": "../nim"}) == (400, "Unknown model '../nim'. Did you mean nim?")
    assert post({"model": "chess", "move": "e2e5"}) == (400, "'e2e5' is not a legal move.")
    assert post({"model": "chess", "simulations": 10**6})[0] == 400
    assert post({"model": "chess", "position": "e2e4 " * 10**5})[0] == 413
    assert post({"model": "chess"}, Host="example.test")[0] == 403
    assert post({"model": "chess"}, **{"Content-Type": "text/plain"})[0] == 415
    assert urllib3.request("GET", f"{address}site.py").status == 404
