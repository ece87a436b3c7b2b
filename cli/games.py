"""The commands for board games."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ..pipelines.overrides import parse_assignments
from . import text
from .common import Game, Json, Model, Module, Player, Position, RayAddress, Seed, Set, Simulations, Workers, report

app = typer.Typer()


@app.command()
def match(
    game: Game,
    a: Player,
    b: Player,
    games: Annotated[int, Option(metavar="N", help="Games in all; colours alternate.")] = 100,
    simulations: Simulations = None,
    opening: Annotated[int, Option(metavar="N", help="Random moves that each pair of games begins with.")] = 2,
    seed: Seed = 0,
    records: Annotated[Path | None, Option(metavar="DIR", help="Write each game there; SGF for Go.")] = None,
    engine_seconds: Annotated[float, Option(metavar="S", help="How long an outside engine may think.")] = 120.0,
    engine_go: Annotated[str, Option(metavar="LIMIT", help="What follows `go` in UCI and USI.")] = "movetime 100",
    engine_option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="For UCI and USI; repeatable.")
    ] = None,
    assignments: Set = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Play A against B, and give A's Elo with an interval."""
    from .. import match

    def work() -> Any:
        how: dict[str, Any] = {"simulations": simulations, "opening": opening, "engine_seconds": engine_seconds}
        how |= {"workers": workers, "ray_address": ray_address}
        pairs = (each.partition("=") for each in engine_option or [])
        how |= {"engine_go": engine_go, "engine_options": {name.strip(): value.strip() for name, _, value in pairs}}
        settings = parse_assignments(assignments or [])
        return match(game, a, b, games=games, seed=seed, records=records, settings=settings, module=module, **how)

    report(work, text.match, json)


@app.command()
def analyze(
    model: Model,
    position: Position = None,
    positions: Annotated[Path | None, Option(metavar="FILE", help="A position on each line.")] = None,
    sgf: Annotated[Path | None, Option(metavar="FILE", help="A game of Go; by default its last position.")] = None,
    move: Annotated[int | None, Option(metavar="N", help="With --sgf: the position after N moves.")] = None,
    simulations: Simulations = None,
    top: Annotated[int, Option(metavar="N", help="How many of the best moves to give.")] = 7,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the board with those moves.")] = None,
    assignments: Set = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Show a model's best moves, with visits, priors, values and variations. With --json, one line a position."""
    from .. import analyze

    def work() -> Any:
        where: dict[str, Any] = {"positions": positions, "sgf": sgf, "move": move}
        how: dict[str, Any] = {"simulations": simulations, "top": top, "plot": plot}
        how |= {"workers": workers, "ray_address": ray_address}
        return analyze(model, position, settings=parse_assignments(assignments or []), module=module, **where, **how)

    report(work, text.analysis, json)


@app.command()
def engine(
    model: Model,
    simulations: Annotated[int | None, Option(metavar="N", help="At most so many a move, whatever the clock.")] = None,
    workers: Workers = None,
    ray_address: RayAddress = None,
    module: Module = None,
) -> None:
    """Be an engine for a GUI: GTP for Go, UCI for chess, USI for shogi."""
    from .. import engine

    def work() -> list[Any]:
        engine(model, simulations=simulations, workers=workers, ray_address=ray_address, module=module)
        return []

    report(work, str, as_json=False)


@app.command()
def play(
    model: Annotated[str | None, Argument(help="The model to begin with; the page offers the others too.")] = None,
    port: Annotated[int, Option(metavar="N", help="0 is any free port.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on. The page has no login.")] = "127.0.0.1",
    module: Module = None,
) -> None:
    """Play a game's model yourself, on a local web page."""
    from .. import play

    def work() -> list[Any]:
        play(
            model,
            port=port,
            host=host,
            module=module,
            on_listening=lambda url: print(f"Open {url}", file=sys.__stdout__, flush=True),
        )
        return []

    report(work, str, as_json=False)


@app.command()
def perft(
    game: Game,
    depth: Annotated[int, Argument(help="The number of moves.")],
    position: Position = None,
    assignments: Set = None,
    module: Module = None,
    json: Json = False,
) -> None:
    """Count the ways to make DEPTH moves, to check a game's rules."""
    from .. import perft

    def work() -> int:
        return perft(game, depth, position=position or "", settings=parse_assignments(assignments or []), module=module)

    report(work, str, json)
