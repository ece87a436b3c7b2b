"""How many of the moves in some records, or the actions in demonstrations, a model predicts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...core.errors import UserError
from ...core.files import read_arrays
from ...core.recall import Recall
from ...core.records import ACTION, LEGAL, OBSERVATION, STATE, BoxActions, take
from ...core.scores import Score
from ...environments.demonstrations.files import load_demonstrations
from ...environments.demonstrations.rows import LAST
from ...environments.games.game import Game
from ...environments.games.go_examples import Examples
from ...environments.ranges import NO_BOUND
from ...environments.sources import Source
from ...serving.model import Model
from ...serving.signatures import DEFAULT
from ..example_gen import check_has_records, records_for
from ..game_scoring import ROLLOUT_WEIGHTS, rollout_policy
from ..results import Accuracy, ActionAccuracy

# The keys of the games that a model learned from, or was chosen by.
KNOWN_GAMES = Path("assets.extra", "known_games.zst")
USUAL_POSITIONS, BATCH = 50_000, 128
# As a share of a continuous action's range.
NEAR_ENOUGH = 0.05


def move_accuracy(game: Game, model: Model, data: Sequence[Path], games: int | None, seed: int) -> Accuracy:
    """On so many whole games, drawn from those that are new to the model."""
    go = check_has_records(game)
    records, _ = records_for(go, data)
    known = read_arrays(model.path / KNOWN_GAMES)["keys"] if (model.path / KNOWN_GAMES).is_file() else np.empty(0)
    new = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isin(records.keys, known)))
    if not len(new):
        raise UserError(
            f"The model has learned from all {len(records):,} games of --data. Give games that are new to it."
        )
    enough = 1 + np.searchsorted(np.cumsum((records.ends - records.starts)[new]), USUAL_POSITIONS)
    examples = Examples(go, records.pick(new[: games or enough]))
    hits = []
    for positions in np.array_split(examples.positions, -(-len(examples.positions) // BATCH)):
        batch = examples.at(positions, np.zeros(len(positions), int))
        policy = model.predict({name: batch[name] for name in (OBSERVATION, LEGAL)})["policy"]
        hits.append(policy.argmax(axis=1) == batch["move"])
    by_game, right = examples.records.games_of(examples.positions), np.concatenate(hits)
    score, by_rollouts = Score.of((np.bincount(by_game, right) / np.bincount(by_game)).tolist()), None
    if (model.path / ROLLOUT_WEIGHTS).is_file():
        study = rollout_policy(go, model.path).study(examples.records, np.arange(len(examples.records)))
        by_rollouts = float(study.hits.sum() / study.positions.sum())
    return Accuracy(
        mean=score.mean,
        interval=score.interval,
        returns=score.returns,
        accuracy=float(right.mean()),
        positions=len(right),
        known_games=len(records) - len(new),
        rollout_accuracy=by_rollouts,
    )


def action_accuracy(source: Source, model: Model, data: Sequence[Path], episodes: int | None) -> ActionAccuracy:
    """On the first so many episodes. A continuous action is right if each element is near enough."""
    steps, actions = load_demonstrations(data, source), source.task.actions
    stops = (np.flatnonzero(steps[LAST]) + 1)[:episodes]
    observations = {name: steps[name][: stops[-1]] for name in source.task.input_names}
    size, recall, chosen = 1 if STATE in model.signatures[DEFAULT].inputs else BATCH, Recall(), []
    for start in range(0, stops[-1], size):
        chosen.append(recall.decide(model.predict, take(observations, slice(start, start + size)))[ACTION])
        if steps[LAST][start]:
            recall.forget(0)
    errors = np.abs(np.concatenate(chosen) - steps[ACTION][: stops[-1]]).reshape(stops[-1], -1)
    if isinstance(actions, BoxActions):
        width = np.ptp(actions.bounds(), axis=0).ravel()
        errors -= NEAR_ENOUGH * np.where(width < NO_BOUND, width, 2)
    right = (errors <= 0).all(axis=1)
    score = Score.of([float(each.mean()) for each in np.split(right, stops[:-1])])
    return ActionAccuracy(score.mean, score.interval, score.returns, accuracy=float(right.mean()), positions=len(right))
