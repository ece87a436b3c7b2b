"""From a name to a game. Only the game that is opened is imported and compiled."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...core.errors import MiaiError, UserError, unknown
from ...core.user_module import describe_failure
from .board_game import BoardGame

if TYPE_CHECKING:
    from .game import Game

# Each game's title, and its class as "file:Class".
BUILT_IN = {
    "tictactoe": ("Tic-tac-toe", "in_a_row:TicTacToe"),
    "connect4": ("Connect Four", "in_a_row:ConnectFour"),
    "go9": ("Go; any size from go5 to go19", "go:Go"),
    "chess": ("Chess", "chess:Chess"),
    "shogi": ("Shogi", "shogi:Shogi"),
    "backgammon": ("Backgammon, without the cube", "backgammon:Backgammon"),
}


def user_games(module: ModuleType | None) -> dict[str, type[BoardGame]]:
    kinds = [each for each in vars(module).values() if inspect.isclass(each)] if module else []
    return {
        getattr(kind, "name", kind.__name__.lower()): kind
        for kind in kinds
        if issubclass(kind, BoardGame) and kind is not BoardGame
    }


def game_names(module: ModuleType | None) -> dict[str, str]:
    return {name: title for name, (title, _) in BUILT_IN.items()} | {
        name: (kind.__doc__ or "").strip().partition("\n")[0] for name, kind in user_games(module).items()
    }


def is_game(name: object, module: ModuleType | None) -> bool:
    return isinstance(name, str) and (name in game_names(module) or re.fullmatch(r"go\d{1,9}", name) is not None)


def find_game(name: str, options: Mapping[str, Any] | None = None, module: ModuleType | None = None) -> "Game":
    """`options` go to the game's constructor."""
    if not is_game(name, module):
        error = unknown("game", str(name), [*game_names(module), "go13", "go19"])
        raise UserError(f"{error} For a game of your own, name its file with --module.")
    create = _constructor(name, module)
    parameters = inspect.signature(create).parameters
    for key in options or {}:
        if key not in parameters:
            raise unknown(f"option of {name}", f"env.{key}", [f"env.{each}" for each in parameters])
    try:
        game = create(**options or {})
        if not isinstance(game, BoardGame):
            return game
        from .python_game import PythonGame

        game.name = name
        return PythonGame(game)
    except MiaiError:
        raise
    except Exception as error:
        raise UserError(f"The game {name} could not be started: {describe_failure(error)}") from error


def _constructor(name: str, module: ModuleType | None) -> "Callable[..., Game | BoardGame]":
    if name in user_games(module):
        return user_games(module)[name]
    size = name.removeprefix("go")
    kind = pkgutil.resolve_name(f"{__package__}.{BUILT_IN['go9' if size.isdecimal() else name][1]}")
    return partial(kind, int(size)) if size.isdecimal() else kind
