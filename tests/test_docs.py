"""The README and docs: every link leads somewhere, and every command runs as written."""

import argparse
import json
import re
import runpy
import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import gymnasium
import pytest
import typer
from manual import PAGES, ROOT, Reader, blocks, command_lines, settings_of

from miai.cli.commands import app
from miai.core.user_module import load_module
from miai.environments import sources  # noqa: F401  Registers miai's own environments.
from miai.environments.games.catalog import is_game
from miai.pipelines import algorithms
from miai.pipelines.overrides import merge, parse_assignments

COMMANDS = typer.main.get_command(app).commands
# `python tests/manual.py PAGE` runs the others.
FOLLOWED = ["README", "commands", "your-own-code", "pipeline", "serving", "playing", "alphago", "demonstrations"]
FOLLOWED += ["classical", "control", "continuous-control"]


@pytest.fixture(autouse=True)
def no_registration_outlasts_a_test(monkeypatch):
    monkeypatch.setattr(algorithms, "_registered", {})
    yield
    gymnasium.registry.pop("Knapsack-v0", None)


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", text_of(page))


def quoted(page, start):
    """Commands within sentences and tables."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page)) if span.startswith(start)]


def fenced(page, start):
    lines = [line for language, block in blocks(page) if language == "sh" for line in command_lines(block)]
    return [found[1] for line in lines if (found := re.search(rf"(?:^|\s)({start}.*?)( &)?$", line))]


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose_of(target))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor


def test_every_algorithm_has_its_row_and_every_page_is_listed():
    rows = re.findall(r"(?m)^\| \[`([\w-]+)`\].*\(benchmarks.md#.*\) \|$", text_of(PAGES["algorithms"]))
    assert sorted(rows) == sorted(algorithms.all_algorithms())
    assert all(f"](docs/{name}.md) |" in text_of(PAGES["README"]) for name in PAGES.keys() - {"README"})


@pytest.mark.filterwarnings("error:.*Overriding environment")
@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_commands_parse_with_valid_names_and_settings(page):
    for language, block in blocks(page):
        if language == "python":
            compile(block, str(page), "exec")
    for line in quoted(page, "miai "):
        _, name, *words = shlex.split(line)
        options = {option for parameter in COMMANDS[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options, line
    for line in fenced(page, "miai "):
        _, name, *words = shlex.split(line)
        given = COMMANDS[name].make_context(name, words).params
        assert not given["module"] or (ROOT / given["module"]).is_file(), line
        # That page's module needs TF-Agents.
        if name in ("train", "sweep") and page.stem != "tf-agents":
            check_training(given)


def check_training(given):
    module = given["module"] and load_module(ROOT / given["module"])
    assert given["env"] in gymnasium.registry or is_game(given["env"], module)
    chosen = algorithms.find_algorithm(given["algorithm"])
    preset = chosen.preset(given["preset"] or next(iter(chosen.presets)))
    chosen.job_type().configure(chosen, merge(preset, parse_assignments(given["assignments"] or ())))
    swept = [*(given.get("grid") or ()), *(given.get("search") or ())]
    assert {each.partition("=")[0] for each in swept} <= settings_of(given["algorithm"]).keys()


@pytest.mark.slow
def test_the_benchmarks_take_their_documented_arguments(monkeypatch):
    class Parsed(Exception):
        pass

    def parse_and_stop(parser):
        parse(parser)
        raise Parsed

    parse = argparse.ArgumentParser.parse_args
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    lines = [line for page in PAGES.values() for find in (quoted, fenced) for line in find(page, "python benchmarks/")]
    assert len(lines) > 20
    for line in lines:
        script, *words = shlex.split(line)[1:]
        if "parse_args" in text_of(ROOT / script) and "CASE" not in line:
            monkeypatch.setattr(sys, "argv", [script, *words])
            with pytest.raises(Parsed):
                runpy.run_path(str(ROOT / script), run_name="__main__")


def follow(name):
    if shutil.which("curl") is None:
        pytest.skip("curl is not installed")
    with ExitStack() as stack:
        return dict(Reader(stack).follow(PAGES[name]))


@pytest.mark.slow
@pytest.mark.parametrize("name", FOLLOWED)
def test_a_page_runs_from_top_to_bottom(name, no_validator_process):
    assert follow(name)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_the_walkthroughs_end_in_a_served_answer_a_match_and_a_film(no_validator_process):
    printed = follow("walkthroughs")
    (request,) = [line for line in printed if ":predict" in line]
    mask = json.loads(shlex.split(request)[2])["instances"][0]["action_mask"]
    assert mask[json.loads(printed[request])["predictions"][0]["action"]] and not all(mask)
    assert any("alphazero-kalah against" in output for output in printed.values())
    assert Path("freeway.gif").stat().st_size > 1000
