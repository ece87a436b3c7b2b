"""Results as plain text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..pipelines.overrides import flatten

if TYPE_CHECKING:
    from ..core.schedules import Position
    from ..environments.games.go_reading import Account
    from ..pipelines.checkpoints import Evaluation
    from ..pipelines.reports.reporting import Report
    from ..pipelines.results import (
        Catalog,
        DemonstrationSummary,
        ModelSummary,
        Recorded,
        RunSummary,
        TrainResult,
        Watched,
    )
    from ..pipelines.sweeps.records import SweepResult
    from ..search.analysis import Analysis
    from ..search.matches import MatchResult
    from ..serving.server.server import Listening


def _table(rows: Mapping[str, Any], indent: str = "") -> str:
    rows = {label: value for label, value in rows.items() if value is not None}
    width = max(map(len, rows), default=0)
    return "\n".join(f"{indent}{label:<{width}}  {value}" for label, value in rows.items())


def _printable(text: str) -> str:
    """What a file holds or is called must not steer the terminal."""
    return "".join(filter(str.isprintable, text))


def training(result: TrainResult) -> str:
    trained = f"{result.steps:,} steps in {result.train_seconds:.0f} s" + ", solved" * result.solved
    rows = {
        "Trained": trained,
        "Resumed": f"from step {result.resumed_from:,}" if result.resumed_from else None,
    }
    rows |= {"Score": str(result.evaluation) if result.evaluation else None, "Run": result.run}
    rows["Picture"] = ", ".join(result.pictures) or None
    if result.pushed:
        return _table(rows | {"Pushed": result.pushed})
    return _table(rows | {"Model": result.model, "Not pushed": result.reason})


def sweep(result: SweepResult) -> str:
    ranked = sorted(result.trials, key=lambda trial: (trial.score is None, trial.score and -trial.score.iqm))
    width, rows = max(len(str(trial.score or trial.state)) for trial in ranked), {}
    for trial in ranked:
        settings = " ".join(f"{key}={value}" for key, value in trial.settings.items())
        rows[f"Trial {trial.number}"] = f"{trial.score or trial.state!s:<{width}}  {settings}".rstrip()
    return _table(rows | {"Best": result.config, "Curves": f"miai report {result.sweep}"})


def report(result: Report) -> str:
    rows = {f"{v.environment or 'Atari'}, {v.label}": v.score or v.human_normalized for v in result.variants}
    return _table(rows | {"Page": result.page})


def watched(result: Watched) -> str:
    return f"Score: {result.score:g} in {result.steps:,} steps" + (f". Wrote {result.out}" if result.out else "")


def recorded(result: Recorded) -> str:
    return f"Score: {result.score}. Wrote {result.steps:,} steps to {result.out}"


def match(result: MatchResult) -> str:
    return f"{result.players[0]} against {result.players[1]}: {result}"


def analysis(result: Analysis) -> str:
    title = f"{result.position or 'The start'}: {result.to_move} to move"
    if result.move is None:
        return f"{title}, but the game is over, with the outcome {result.value:+g} for that side.\n"
    rows = [f"{title}. Best: {result.move}, value {result.value:+.2f} (the network's: {result.network_value:+.2f})"]
    rows.append(f"  {'move':<6}{'visits':>7}{'prior':>8}{'value':>7}  variation")
    for each in result.candidates:
        value = each.proven or ("-" if each.value is None else f"{each.value:+.2f}")
        rows.append(f"  {each.move:<6}{each.visits:>7}{each.prior:>8.1%}{value:>7}  {' '.join(each.variation)}")
    return "\n".join(rows) + "\n"


def listening(result: Listening) -> str:
    models = ", ".join(result.models) or "none yet; each is loaded as it appears"
    return _table({"REST": result.rest, "gRPC": result.grpc, "Models": models})


def catalog(result: Catalog) -> str:
    blocks = []
    for name, algorithm in result.algorithms.items():
        takes = "board games" if "game" in algorithm["actions"] else f"{' or '.join(algorithm['actions'])} actions"
        takes = "backgammon" if "dice" in algorithm["actions"] else takes
        title = f"{name} ({takes}): {algorithm['about']}"
        blocks.append(f"{title}\n{_table({f'--preset {p}': about for p, about in algorithm['presets'].items()}, '  ')}")
    blocks.append(f"Games\n{_table(result.games, '  ')}")
    for title, models in (
        ("Shipped models", result.shipped_models),
        ("In ./saved_models", result.local_models),
    ):
        if models:
            rows = {name: f"{m.card.environment.name}, scoring {m.card.score}" for name, m in models.items()}
            blocks.append(f"{title}\n{_table(rows, '  ')}")
    return "\n\n".join(blocks)


def _records(account: Account) -> str:
    sizes = ", ".join(f"{count:,} on {size}×{size}" for size, count in account.games_by_size.items())
    rows = {
        "Games": f"{account.games:,}" + f": {sizes}" * bool(sizes),
        "Positions": f"{account.positions:,}",
        "Skipped": f"{account.skipped:,}, of which {account.duplicates:,} are duplicates",
        "Cut short": f"{len(account.shortened_games):,}",
    }
    lists = {"Skipped": account.skipped_games, "Cut short": account.shortened_games}
    remarks = [f"{title} {each.game}: {each.reason}" for title, games in lists.items() for each in games]
    return "\n".join([*map(_printable, remarks), _table(rows)])


def _demonstrations(result: DemonstrationSummary) -> str:
    rows = {
        "Demonstrations": result.path + f", {result.files:,} files" * (result.files > 1),
        "Recorded in": ", ".join(result.environments) or None,
        "Episodes": f"{result.episodes:,}",
        "Steps": f"{result.steps:,}",
        "Each step": ", ".join(name + f" {list(shape)}" * bool(shape) for name, shape in result.shapes.items()),
    }
    return _table({label: text and _printable(text) for label, text in rows.items()})


def _checkpoint(at: Position | None) -> str:
    return f"step {at.steps:,}, {at.seconds:.0f} s, {at.fraction:.0%} of its schedules" if at else "none"


def _evaluations(evaluations: list[Evaluation]) -> str:
    return ", ".join(f"{each.mean:.4g} at {each.steps:,}" for each in evaluations)


def summary(result: RunSummary | ModelSummary | DemonstrationSummary | Account) -> str:
    from ..pipelines.results import DemonstrationSummary, ModelSummary, RunSummary

    if isinstance(result, DemonstrationSummary):
        return _demonstrations(result)
    if not isinstance(result, ModelSummary | RunSummary):
        return _records(result)
    origin: Any
    if isinstance(result, ModelSummary):
        origin = card = result.card
        rows: dict[str, Any] = {
            "Model": f"{result.path} ({result.size_bytes / 1e6:.2f} MB)",
            "Score": card.score,
            "Signature": card.signature,
            "Trained": f"{card.steps:,} steps in {card.train_seconds:.0f} s; chosen at step {card.chosen_at_step:,}",
        }
    else:
        origin = result.record
        totals = {"steps": result.record.budget.steps, "minutes": result.record.budget.minutes}
        rows = {
            "Run": result.path,
            "Budget": ", ".join(f"{total:,} {unit}" for unit, total in totals.items() if total is not None),
            "Checkpoint": _checkpoint(result.checkpoint),
            **{
                f"  {name}": _checkpoint(stage.checkpoint)
                + f"; scoring {_evaluations(stage.evaluations[-1:])}" * bool(stage.evaluations)
                for name, stage in result.stages.items()
            },
            "Evaluations": _evaluations(result.evaluations[-5:]) or None,
            "Model": result.model or f"none yet; miai resume {result.path}",
            "Score": result.evaluator and result.evaluator.score,
            "Evaluator": result.evaluator and result.evaluator.reason,
            "Validator": result.infra_validator and result.infra_validator.reason,
            "Pushed": result.pushed or "no",
        }
    rows |= {
        "Spaces": origin.task,
        "Command": origin.command,
        "Versions": ", ".join(f"{package} {version}" for package, version in origin.versions.items()),
    }
    return f"{_table(rows)}\nSettings\n{_table(flatten(origin.config), '  ')}\n"
