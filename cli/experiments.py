"""The commands on many runs."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ..pipelines.overrides import parse_assignments
from ..pipelines.sweeps.spaces import parse_spaces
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
    RayAddress,
    Set,
    Steps,
    Workers,
    report,
)

app = typer.Typer()


@app.command()
def sweep(
    algorithm: Algorithm,
    env: Env,
    seeds: Annotated[int, Option(metavar="N", help="Runs of each trial.")] = 1,
    grid: Annotated[
        list[str] | None, Option(metavar="KEY=A,B,...", help="Try every combination of these; repeatable.")
    ] = None,
    search: Annotated[
        list[str] | None,
        Option(metavar="KEY=LOW:HIGH", help="Let Optuna choose: also KEY=LOW:HIGH:log or KEY=A,B,...; repeatable."),
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="The length of a search.", show_default="30")] = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Set = None,
    steps: Steps = None,
    minutes: Minutes = None,
    seed: Annotated[int, Option(metavar="S", help="The first of the seeds.")] = 0,
    data: Data = None,
    init: Init = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The sweep's folder; by default in runs/.")] = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Train many seeds, a grid or a search, and write the best settings. The same command resumes it."""
    from .. import sweep

    def work() -> Any:
        what: dict[str, Any] = {"grid": parse_spaces("--grid", grid or []), "seeds": seeds, "seed": seed}
        what |= {"search": parse_spaces("--search", search or []), "trials": trials}
        each: dict[str, Any] = {"preset": preset, "config": config, "settings": parse_assignments(assignments or [])}
        each |= {"steps": steps, "minutes": minutes, "data": data or (), "init": init, "module": module}
        return sweep(algorithm, env, out=out, workers=workers, ray_address=ray_address, **what, **each)

    report(work, text.sweep, json)


@app.command("report")
def report_(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Runs, sweeps, or folders that hold them.")],
    out: Annotated[Path, Option(metavar="DIR", help="For index.html and the PNG files; or FILE.html.")] = Path(
        "report"
    ),
    module: Module = None,
    json: Json = False,
) -> None:
    """Write a page of learning curves, scores with intervals, and the settings that differ."""
    from .. import report as write_report

    report(lambda: write_report(*runs, out=out, module=module), text.report, json)
