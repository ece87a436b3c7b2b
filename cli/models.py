"""The commands that play, serve and export a model."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ..pipelines.overrides import parse_assignments, parse_pins
from . import text
from .common import Data, Json, Model, Module, OtherEnv, Seed, Set, report

app = typer.Typer()

Sample = Annotated[bool, Option("--sample", help="Draw a stochastic policy's actions.")]


@app.command()
def evaluate(
    model: Model,
    episodes: Annotated[int | None, Option(metavar="N", help="By default, as many as scored the model.")] = None,
    seed: Seed = 0,
    env: OtherEnv = None,
    data: Data = None,
    server: Annotated[
        str | None, Option(metavar="URL", help="Ask a server for the actions: http://HOST:8501 or grpc://HOST:8500.")
    ] = None,
    assignments: Set = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Give a model's mean return, with a confidence interval; or with --data, the share of moves that it predicts."""
    from .. import evaluate

    def work() -> Any:
        settings = parse_assignments(assignments or [])
        how: dict[str, Any] = {"settings": settings, "module": module, "server": server, "data": data or ()}
        return evaluate(model, episodes=episodes, seed=seed, env=env, **how)

    report(work, lambda score: f"Score: {score}", json)


@app.command()
def watch(
    model: Model,
    out: Annotated[Path | None, Option(metavar="FILE.gif", help="Write a GIF, and open no window.")] = None,
    seed: Seed = 0,
    env: OtherEnv = None,
    assignments: Set = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Show a model playing one episode."""
    from .. import watch

    def work() -> Any:
        return watch(model, out=out, seed=seed, env=env, settings=parse_assignments(assignments or []), module=module)

    report(work, text.watched, json)


@app.command()
def record(
    model: Model,
    out: Annotated[Path, Option(metavar="FILE", help="A new .npz or .csv file.")],
    episodes: Annotated[int, Option(metavar="N")] = 10,
    seed: Seed = 0,
    sample: Sample = False,
    env: OtherEnv = None,
    assignments: Set = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Write a model's episodes as demonstrations."""
    from .. import record

    def work() -> Any:
        settings = parse_assignments(assignments or [])
        return record(
            model, out=out, episodes=episodes, seed=seed, sample=sample, env=env, settings=settings, module=module
        )

    report(work, text.recorded, json)


@app.command()
def serve(
    folder: Annotated[
        str | None,
        Argument(metavar="[DIR]", help="NAME/VERSION folders, or one model.", show_default="saved_models, and shipped"),
    ] = None,
    rest_port: Annotated[int, Option(metavar="N", help="0 takes any free port.")] = 8501,
    grpc_port: Annotated[int, Option(metavar="N", help="0 takes any free port.")] = 8500,
    host: Annotated[str, Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    pin: Annotated[list[str] | None, Option(metavar="NAME=VERSION", help="Serve this version; repeatable.")] = None,
    assignments: Set = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Serve models with TF Serving's REST and gRPC APIs, until SIGTERM or Ctrl-C."""
    from .. import serve
    from ..pipelines.signals import StopRequest

    def work() -> Any:
        where: dict[str, Any] = {"host": host, "rest_port": rest_port, "grpc_port": grpc_port}
        settings, pins = parse_assignments(assignments or []), parse_pins(pin or [])
        server = serve(folder, pin=pins, settings=settings, module=module, block=False, **where)
        return stack.enter_context(server).listening

    with StopRequest() as stop, ExitStack() as stack:
        report(work, text.listening, json)
        stop.wait()


@app.command()
def export(
    model: Model,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
    sample: Sample = False,
    env: Annotated[str | None, Option(metavar="ID", help="Take this environment's specs, not the model's own.")] = None,
    assignments: Set = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Write a model as a TF-Agents policy, in PolicySaver's format."""
    from .. import export

    def work() -> Any:
        settings = parse_assignments(assignments or [])
        return export(model, out=out, sample=sample, env=env, settings=settings, module=module)

    report(work, "Wrote {out}".format_map, json)
