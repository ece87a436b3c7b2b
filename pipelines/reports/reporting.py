"""`report`, which does not import TensorFlow."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from ...core.aggregates import Estimate, estimate
from ...core.errors import UserError
from ...core.files import write_file
from ..commands.inspection import summarize_run
from ..runs import Run
from ..user_inputs import PathLike, check_writable, optional_module
from . import charts
from .atari_scores import human_normalized
from .curves import Curve, read_curves
from .document import Document
from .variants import ReportedRun, differing, variants

MAX_RUNS = 10_000
# As deep as the runs of a sweep in runs/.
SEARCH_DEPTH = 3
MEASURES = {
    "evaluation/return": "Return in evaluation",
    "evaluation/elo": "Elo above the start",
    "evaluation/accuracy": "Accuracy",
    "rollout/evaluation/accuracy": "Accuracy of the rollout policy",
    "supervised/evaluation/accuracy": "Accuracy of the supervised policy",
    "reinforce/evaluation/score_against_supervised": "Score against the supervised policy",
    "value/evaluation/value": "Squared error of the value",
    "episode/return": "Return while exploring",
}
METHOD = (
    "Runs that differ only in their seed are one variant. Its line and its score are interquartile means (IQM) over "
    "those runs, and the bands are 95% bootstrap intervals, which are too narrow with fewer than about ten. A run "
    "that has ended keeps its last value. A score is that of the exported model, on seeds that training did not use."
)


class Variant(msgspec.Struct):
    label: str
    # None for the summary of all Atari games.
    environment: str | None
    # Those that differ from another variant's.
    settings: dict[str, str]
    runs: list[str]
    score: Estimate | None
    human_normalized: Estimate | None


class Report(msgspec.Struct):
    page: str
    pictures: list[str]
    variants: list[Variant]


def report(*runs: PathLike, out: PathLike = "report", module: PathLike | None = None) -> Report:
    """Writes one HTML page on runs, sweeps or folders of them, and its pictures as PNG files.

    `out` is a folder, or the page's own name; the pictures then go to a folder of that name without ".html".
    """
    optional_module(module)
    folder, page = Path(out), Path(out, "index.html")
    if folder.suffix.lower() == ".html":
        folder, page = folder.with_suffix(""), folder
    check_writable(folder)
    if page.is_dir():
        raise UserError(f"{page} is a folder. Choose another --out.")
    found = [ReportedRun(summarize_run(run), _curves_of(run)) for run in _find_runs(runs)]
    document = Document(f"miai: {len(found)} run{'s' * (len(found) > 1)}")
    document.add("p", METHOD)
    by_environment = defaultdict(list)
    for run in found:
        by_environment[run.environment].append(run)
    summary = _compare_on_atari(document, found)
    rows = [row for name, own in by_environment.items() for row in _compare(document, name, own)]
    pictures = {folder / name: png for name, png in document.pictures.items()}
    for path, contents in (pictures | {page: bytes(document)}).items():
        write_file(path, contents)
    return Report(str(page), [str(path) for path in pictures], rows + summary)


def _find_runs(paths: Sequence[PathLike]) -> list[Run]:
    def within(path: Path, depth: int) -> list[Run]:
        if Run(path).exists():
            return [Run(path)]
        return [run for inner in sorted(path.glob("[!.]*/") if depth else ()) for run in within(inner, depth - 1)]

    if not paths:
        raise UserError("Name a run, a sweep, or a folder that holds some.")
    runs: dict[Path, Run] = {}
    for path in paths:
        if not (found := within(Path(path), SEARCH_DEPTH)):
            raise UserError(f"{path} is not a run, a sweep, or a folder that holds some.")
        runs |= {run.path.resolve(): run for run in found}
    if len(runs) > MAX_RUNS:
        raise UserError(f"A report takes at most {MAX_RUNS:,} runs, and these are {len(runs):,}.")
    return list(runs.values())


def _curves_of(run: Run) -> dict[str, Curve]:
    """A stage's tags begin with its name."""
    curves = read_curves(run.tensorboard)
    for name, stage in run.stage_runs().items():
        curves |= {f"{name}/{tag}": curve for tag, curve in read_curves(stage.tensorboard).items()}
    return curves


def _compare(document: Document, environment: str, runs: list[ReportedRun]) -> list[Variant]:
    groups = variants(runs)
    rows = _summarize(groups, environment)
    document.add("h2", environment)
    for tag, measure in MEASURES.items():
        curves = {label: [_curve(run, tag) for run in group if tag in run.curves] for label, group in groups.items()}
        if any(curves.values()):
            document.picture(f"{environment}: {measure}", charts.learning_curves(environment, measure, curves))
    if sum(row.score is not None for row in rows) > 1:
        picture = charts.intervals(environment, "Score, IQM", {row.label: row.score for row in rows})
        document.picture(f"{environment}: scores", picture)
    on_atari = any(row.human_normalized for row in rows)
    document.add("h3", "Scores")
    document.table(
        ["Variant", "Runs scored", "IQM (95% interval)", *["Human-normalised"] * on_atari],
        (
            [row.label, f"{row.score.runs if row.score else 0} of {len(row.runs)}", _text(row.score)]
            + [_text(row.human_normalized)] * on_atari
            for row in rows
        ),
    )
    _list_settings(document, rows)
    document.add("h3", "Runs")
    document.table(
        ["Run", "Variant", "Seed", "Steps", "Seconds", "Score"],
        (_describe(run, label) for label, group in groups.items() for run in group),
    )
    return rows


def _compare_on_atari(document: Document, runs: list[ReportedRun]) -> list[Variant]:
    runs = [run for run in runs if _normalized(run) is not None]
    if len({run.environment for run in runs}) < 2:
        return []
    groups = variants(runs)
    rows = _summarize(groups, None)
    document.add("h2", "All Atari games")
    document.add("p", "0 is random play, and 1 a human tester. Compare only variants that played the same games.")
    picture = charts.intervals("Atari", "Human-normalised score, IQM", {r.label: r.human_normalized for r in rows})
    document.picture("Atari: human-normalised", picture)
    lines = []
    for row in rows:
        means = [statistics.fmean(scores) for scores in _normalized_by_game(groups[row.label])]
        middles = (f"{middle(means):.4g}" for middle in (statistics.median, statistics.fmean))
        lines.append([row.label, str(len(means)), str(len(row.runs)), _text(row.human_normalized), *middles])
    document.table(["Variant", "Games", "Runs", "IQM (95% interval)", "Median of games", "Mean of games"], lines)
    _list_settings(document, rows)
    return rows


def _summarize(groups: dict[str, list[ReportedRun]], environment: str | None) -> list[Variant]:
    keys, rows = differing([group[0] for group in groups.values()]), []
    for label, group in groups.items():
        settings = {key: group[0].settings[key] for key in keys if key in group[0].settings}
        scores, normalized = [run.score for run in group if run.score is not None], _normalized_by_game(group)
        estimates = estimate(scores) if scores and environment else None, estimate(*normalized) if normalized else None
        rows.append(Variant(label, environment, settings, [run.summary.path for run in group], *estimates))
    return rows


def _normalized(run: ReportedRun) -> float | None:
    return None if run.score is None else human_normalized(run.environment, run.score)


def _normalized_by_game(runs: list[ReportedRun]) -> list[list[float]]:
    by_game = defaultdict(list)
    for run in runs:
        if (score := _normalized(run)) is not None:
            by_game[run.environment].append(score)
    return list(by_game.values())


def _curve(run: ReportedRun, tag: str) -> Curve:
    """Elo is counted from the weights that a run began with."""
    curve = run.curves[tag]
    return Curve(*(np.append(0, each) for each in curve)) if tag == "evaluation/elo" else curve


def _list_settings(document: Document, rows: list[Variant]) -> None:
    keys = list(dict.fromkeys(key for row in rows for key in row.settings))
    if keys:
        cells = [["Variant", *keys], *([row.label, *(row.settings.get(key, "") for key in keys)] for row in rows)]
        header, *lines = cells if len(rows) > len(keys) else zip(*cells, strict=True)
        document.add("h3", "Settings that differ")
        document.table(header, lines)


def _describe(run: ReportedRun, label: str) -> list[str]:
    at, score = run.summary.checkpoint, "unfinished" if run.score is None else f"{run.score:.6g}"
    reached = (f"{at.steps:,}", f"{at.seconds:,.0f}") if at else ("", "")
    return [run.summary.path, label, str(run.summary.record.seed), *reached, score]


def _text(each: Estimate | None) -> str:
    return "" if each is None else str(each)
