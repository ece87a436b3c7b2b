"""For every algorithm, the arguments of about the least run in which it learns."""

from contextlib import closing
from pathlib import Path

import numpy as np
from games import game_named, sensible_line, sgf_of
from helpers import QUICK, QUICK_AGENT

from miai.core.records import concatenate
from miai.environments.sources import find_source
from miai.environments.spaces import stack_observations
from miai.pipelines.algorithms import find_algorithm
from miai.pipelines.overrides import merge

REPLAYED = {"learning_starts": 16, "batch_size": 8, "updates": 1, "update_every": 16, "replay_size": 200}
AGENTS = QUICK_AGENT | dict.fromkeys(("dqn", "ddpg", "naf", "sac", "svg"), REPLAYED)
AGENTS |= {
    "a3c": QUICK_AGENT["a3c"] | {"workers": 1},
    "reinforce": {"episodes_per_update": 4, "chunk_size": 16, "horizon": 8},
    "bc": {"batch_size": 8, "updates": 1},
    "gail": QUICK_AGENT["ppo"] | {"discriminator_updates": 1, "history_size": 100},
    "grasp": REPLAYED | {"judge_hidden": [8], "candidates": 4, "elites": 2, "search_rounds": 1},
    "gps": {"starts": 4, "horizon": 4, "window": 8, "updates": 1, "batch_size": 8},
    "ilqg": {"starts": 4, "horizon": 4},
    **{name: {"features.table_bits": 8} for name in ("q-learning", "sarsa", "td-lambda")},
}
MATCHES = {"games": 2, "periodic_games": 2, "rollouts": 1, "simulations": 0, "periodic_simulations": 0}
TOWER = {"blocks": 0, "width": 4}
SELF_PLAY = {
    "network": TOWER,
    "search": {"simulations": 2, "considered": 2, "batch": 4, "workers": 1, "round_moves": 4},
    "agent": {"learning_starts": 8, "batch_size": 8, "reuse": 1, "window": 200},
    "evaluation": MATCHES,
}
STAGES = {"rollout": 48, "supervised": 160, "reinforce": 64, "games": 64, "value": 16}
ALPHAGO = merge(
    {"network": TOWER, "evaluation": MATCHES},
    {name: {"steps": steps, "batch_size": 8 if name == "supervised" else 2} for name, steps in STAGES.items()},
)
# Enough for a game to end, or for a few updates.
STEPS = {"chess": 1_600, "shogi": 1_600, "go5": 240, "connect4": 160, "backgammon": 400}
STEPS |= {"maxent-irl": 1, "apprenticeship": 1, "value-iteration": 1, "alphago": sum(STAGES.values())}


def tiny_run(algorithm, env, settings=None):
    """The arguments for `miai.train`. Any data that they name is written to the working folder."""
    chosen, data = find_algorithm(algorithm), ()
    if algorithm == "alphago":
        base, data = ALPHAGO, write_records()
    elif algorithm == "td-gammon":
        base = {"agent": {"hidden": 4, "round_games": 2}, "evaluation": {"games": 2, "periodic_games": 2}}
    elif "game" in chosen.actions:
        base = SELF_PLAY
    else:
        base = merge(QUICK, {"agent": AGENTS.get(algorithm, {}), "evaluation.episodes": 2, "env_workers": 0})
    settings = merge(base, settings or {})
    if chosen.data == "required" and not data:
        data = write_demonstrations(find_source(env, settings.get("env"), workers=0))
    steps = STEPS.get(algorithm, STEPS.get(env, 48))
    return {"algorithm": algorithm, "env": env, "settings": settings, "steps": steps, "data": data}


def write_records(name="games.sgf"):
    game = game_named("go5")
    Path(name).write_bytes(b"".join(sgf_of(sensible_line(game, seed, plies=6)) for seed in range(12)))
    return name


def write_demonstrations(source, name="steps.npz"):
    """Of random play."""
    rows = []
    with closing(source.make(draw=False)) as env:
        env.action_space.seed(0)
        observation, info = env.reset(seed=0)
        for _ in range(12):
            mask = {"action_mask": np.int8([info["action_mask"]])} if source.task.masked else {}
            action = env.action_space.sample(*(each[0] for each in mask.values()))
            rows.append(stack_observations(source.task.parts, [observation]) | mask | {"action": np.array([action])})
            observation, _, terminated, _, info = env.step(action)
            rows[-1]["terminated"] = np.array([terminated])
            if terminated:
                observation, info = env.reset()
    np.savez(name, **concatenate(rows))
    return name
