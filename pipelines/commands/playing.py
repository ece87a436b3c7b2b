"""`evaluate` and `watch`."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import UserError, unknown
from ...core.files import write_file
from ...core.scores import Score
from ...core.seeds import Purpose, seeds_for
from ...environments.games.pictures import MOVES_A_SECOND, film_game
from ...environments.sources import Source
from ...environments.time_steps import TimeStepSource
from ...serving.cards import read_card
from ...serving.client import GrpcClient, RestClient, connect
from ...serving.model import Model
from ...serving.session import Session
from ...serving.signatures import Runner
from ...serving.tf_agents_policy import SavedPolicy, is_tf_agents_policy
from ..episodes import MAX_EPISODES, Arena, film_episode, step_cap
from ..game_models import GameModel
from ..models import find_model, served_as
from ..overrides import flatten, merge
from ..plots.animation import encode_gif, show_in_window
from ..results import Watched
from ..tasks import EnvLike, game_options, open_named, reopen
from ..user_inputs import PathLike, check_picture_file, existing_paths, optional_module, whole_number
from .accuracy import action_accuracy, move_accuracy

# A GIF's frames are all in memory at once.
GIF_STEPS, GIF_SIDE = 5_000, 600
EPISODES_WITHOUT_CARD = 30


def evaluate(
    model: PathLike,
    *,
    episodes: int | None = None,
    seed: int = 0,
    env: EnvLike | None = None,
    settings: Mapping[str, Any] | None = None,
    module: PathLike | None = None,
    server: str | None = None,
    data: PathLike | Sequence[PathLike] = (),
) -> Score:
    """Plays greedy episodes through the SavedModel: by default as many as the Evaluator did.

    `settings` may hold `env.*`, `env_workers` and `evaluation.max_steps`. With `server`, a URL, the actions come from
    the model of that name in TF Serving or `miai serve`. With `data`, it plays nothing, and gives the `accuracy` of
    its moves on those records or demonstrations.
    """
    files = existing_paths(data)
    seed = whole_number("seed", seed, 0)
    episodes = None if episodes is None else whole_number("episodes", episodes, 1, MAX_EPISODES)
    with nullcontext() if server is None else closing(_connect(model, server)) as client:
        if (found := _game_model(model, env, settings, module)) is not None:
            player = Model(find_model(model), client)
            if files:
                return move_accuracy(found.game, player, files, episodes, seed)
            return found.score(player, seed, episodes)
        loaded, source, cap = prepare_to_play(model, env, settings, module, client)
        if files:
            if not isinstance(loaded, Model):
                raise UserError(f"--data takes a model of miai's, and {model} is a TF-Agents policy.")
            return action_accuracy(source, loaded, files, episodes)
        usual = loaded.card.config["evaluation"]["episodes"] if isinstance(loaded, Model) else EPISODES_WITHOUT_CARD
        with closing(Arena(source)) as arena:
            return arena.score(loaded.predict, seeds_for(Purpose.SCORING, seed, episodes or usual), cap)


def watch(
    model: PathLike,
    *,
    out: PathLike | None = None,
    seed: int = 0,
    env: EnvLike | None = None,
    settings: Mapping[str, Any] | None = None,
    module: PathLike | None = None,
) -> Watched:
    """Plays one episode in a window, or into the GIF `out`: the first that `evaluate` plays with this seed."""
    (episode_seed,) = seeds_for(Purpose.SCORING, whole_number("seed", seed, 0), 1)
    if out is not None:
        check_picture_file("--out", Path(out), ".gif")
    watched = Watched(0.0, 0, None if out is None else str(out))
    if (found := _game_model(model, env, settings, module)) is not None:
        line = found.play_itself(episode_seed)
        watched.score, watched.steps = float((line.result or 0) * found.game.stake(line.state)), len(line.moves)
        _show(film_game(line, GIF_SIDE), MOVES_A_SECOND, found.game.name, out)
        return watched
    loaded, source, cap = prepare_to_play(model, env, settings, module)

    def pictures() -> Iterator[np.ndarray]:
        for picture, watched.score in film_episode(source, loaded.predict, episode_seed, cap):
            watched.steps += 1
            yield picture

    _show(pictures(), source.frames_per_second, source.name, out)
    if not watched.steps:
        raise UserError(f'{source.name} cannot draw itself: it needs the render mode "rgb_array".')
    return watched


def _show(pictures: Iterator[np.ndarray], per_second: float, name: str, out: PathLike | None) -> None:
    if out is None:
        show_in_window(pictures, per_second, f"miai: {name}")
    elif gif := encode_gif(itertools.islice(pictures, GIF_STEPS), per_second, GIF_SIDE):
        write_file(Path(out), gif)


def plays_board_game(model: PathLike) -> bool:
    return not is_tf_agents_policy(path := find_model(model)) and read_card(path).task.board_game


def _game_model(
    model: PathLike, env: EnvLike | None, settings: Mapping[str, Any] | None, module: PathLike | None
) -> GameModel | None:
    if not plays_board_game(model):
        return None
    card = read_card(find_model(model))
    if env is not None and env != card.environment.name:
        raise UserError(f"{model} plays {card.environment.name} only. Leave out --env.")
    return GameModel.find(model, optional_module(module), game_options(settings))


def _connect(model: PathLike, url: str) -> RestClient | GrpcClient:
    find_model(model)
    return connect(url, *served_as(model))


def prepare_to_play(
    model: PathLike,
    env: EnvLike | None,
    settings: Mapping[str, Any] | None,
    module: PathLike | None,
    server: Runner | None = None,
) -> tuple[Model | SavedPolicy, Source, int]:
    path, given = find_model(model), merge(settings or {})
    card, flat = None if is_tf_agents_policy(path) else read_card(path), flatten(given)
    for key in flat:
        if not key.startswith("env.") and key not in ("env_workers", "evaluation.max_steps"):
            raise unknown("setting", key, ("env.KEY", "env_workers", "evaluation.max_steps"))
    cap = flat.get("evaluation.max_steps", card.config["evaluation"]["max_steps"] if card else None)
    cap = None if cap is None else whole_number("evaluation.max_steps", cap, 1)
    if card is None:
        if env is None:
            raise UserError(f"{path} is a TF-Agents policy, which does not name its environment. Add --env.")
        source: Source = TimeStepSource(open_named(env, given, optional_module(module)))
        return SavedPolicy(server or Session(path), source.task), source, step_cap(source, cap)
    source = reopen(card.environment, card.task, env, given, optional_module(module))
    return Model(path, server), source, step_cap(source, cap)
