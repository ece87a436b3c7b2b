"""What the commands share: options, and how a result or an error is shown."""

import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from typer import Argument, Option

from ..core.errors import Interrupted, MiaiError, UserError

Algorithm = Annotated[str, Argument(metavar="ALGO", help="An algorithm from `miai list`.")]
Env = Annotated[str, Argument(metavar="ENV", help="A Gymnasium id, such as CartPole-v1, or a game, such as go9.")]
Preset = Annotated[str | None, Option(metavar="P", help="By default, the environment's family's.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings that override the preset.")]
Init = Annotated[str | None, Option(metavar="MODEL", help="Start from this model's weights.")]
Model = Annotated[str, Argument(help="A run folder, a SavedModel folder, or a name from `miai list`.")]
Module = Annotated[str | None, Option(metavar="FILE.py", help="Your environments, games, agents, network or callback.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")]
Steps = Annotated[float | None, Option(metavar="N", help="Environment steps, as a total for the run.")]
Minutes = Annotated[float | None, Option(metavar="M", help="Minutes of training, as a total for the run.")]
Seed = Annotated[int, Option(metavar="S", help="Seeds every source of chance.")]
OtherEnv = Annotated[str | None, Option(metavar="ID", help="Play this environment, not the model's own.")]
PushTo = Annotated[
    Path | None, Option(metavar="DIR", help="Where models are served from.", show_default="saved_models")
]
Game = Annotated[str, Argument(help="A game from `miai list`.")]
Player = Annotated[
    str, Argument(help="A model, random, minimax:DEPTH, rollouts:N, or gtp:, uci:, usi: or gnubg:COMMAND.")
]
Simulations = Annotated[
    int | None, Option(metavar="N", help="A model's simulations a move; 0 is the bare network.", show_default="800")
]
Position = Annotated[str | None, Option(metavar="P", help='The moves so far: 4453 in Connect Four, "E5 C3" in Go.')]
Data = Annotated[list[Path] | None, Option(metavar="PATH", help="Game records or demonstrations; repeatable.")]
Workers = Annotated[int | None, Option(metavar="N", help="How many workers share the work.")]
RayAddress = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the workers on Ray: the head's HOST:PORT, auto, or local.")
]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]


def report(work: Callable[[], Any], describe: Callable[[Any], str], as_json: bool) -> None:
    try:
        # What the user's code prints must not mix with the result.
        with redirect_stdout(sys.stderr):
            result = work()
    except (MiaiError, OSError, MemoryError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, UserError) else 1) from None
    except KeyboardInterrupt as stop:
        typer.echo(" ".join(["Stopped.", *getattr(stop, "__notes__", ())]), err=True)
        raise typer.Exit(128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)) from None
    for each in result if isinstance(result, list) else [result]:
        typer.echo(msgspec.json.encode(each).decode() if as_json else describe(each))
