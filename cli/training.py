"""The commands that make runs and look into them."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ..pipelines.overrides import parse_assignments
from . import text
from .common import (
    Algorithm,
    Config,
    Data,
    Env,
    Init,
    Json,
    Minutes,
    Module,
    Preset,
    PushTo,
    RayAddress,
    Seed,
    Set,
    Steps,
    Workers,
    report,
)

app = typer.Typer()


@app.command("list")
def list_(module: Module = None, json: Json = False) -> None:
    """Show the algorithms, their presets, and the models at hand."""
    from .. import catalog

    report(lambda: catalog(module=module), text.catalog, json)


@app.command()
def train(
    algorithm: Algorithm,
    env: Env,
    preset: Preset = None,
    config: Config = None,
    assignments: Set = None,
    steps: Steps = None,
    minutes: Minutes = None,
    seed: Seed = 0,
    data: Data = None,
    init: Init = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="A new run folder; by default in runs/.")] = None,
    push_to: PushTo = None,
    name: Annotated[str | None, Option(help="The name to serve under; by default ALGO-ENV.")] = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Train an agent, then evaluate, validate and push its best policy."""
    from .. import train

    def work() -> Any:
        settings = parse_assignments(assignments or [])
        what: dict[str, Any] = {
            "preset": preset,
            "config": config,
            "settings": settings,
            "init": init,
            "module": module,
        }
        where: dict[str, Any] = {"data": data or (), "out": out, "push_to": push_to, "name": name}
        where |= {"workers": workers, "ray_address": ray_address}
        return train(algorithm, env, steps=steps, minutes=minutes, seed=seed, **what, **where)

    report(work, text.training, json)


@app.command()
def resume(
    run: Annotated[Path, Argument(help="A run folder.")],
    steps: Steps = None,
    minutes: Minutes = None,
    push_to: PushTo = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Go on from a run's last checkpoint, and finish its pipeline."""
    from .. import resume

    where: dict[str, Any] = {"push_to": push_to, "workers": workers, "ray_address": ray_address}
    report(lambda: resume(run, steps=steps, minutes=minutes, module=module, **where), text.training, json)


@app.command()
def inspect(
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Runs, models, demonstrations, and files or archives of SGF.")
    ],
    module: Module = None,
    json: Json = False,
) -> None:
    """Show what runs, models, demonstrations and game records hold. With --json, one line each."""
    from .. import inspect

    for path in paths:
        report(partial(inspect, path, module=module), text.summary, json)
