"""What each algorithm claims to take, as docs/algorithms.md and docs/your-own-code.md say, and a task for each kind."""

import itertools
from typing import NamedTuple

import gymnasium
import numpy as np
import tasks
from gymnasium import spaces

from miai.pipelines.algorithms import all_algorithms

# Each kind of observation has forms that only the shared encoders tell apart. Algorithms take those in turn.
FORMS = {
    "box": ["box", "scalar", "matrix"],
    "discrete": ["discrete"],
    "multi-discrete": ["multi-discrete"],
    "multi-binary": ["multi-binary"],
    "tuple": ["tuple"],
    "dict": ["dict"],
    "image": ["image", "channels-first", "grey", "colour-stack"],
}
OBSERVATIONS = tasks.SPACES | {
    "float-tuple": lambda: spaces.Tuple((spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, ()))),
    "float-dict": lambda: spaces.Dict({"Goal pose": spaces.Box(-1, 1, (2,)), "arm": OBSERVATIONS["float-tuple"]()}),
    "mixed-dict": lambda: spaces.Dict({"Goal pose": spaces.Box(-1, 1, (2,)), "arm": OBSERVATIONS["tuple"]()}),
    "model": lambda: spaces.Discrete(4, start=-1),
    "text": lambda: spaces.Text(4),
}
ACTIONS = {
    "discrete": lambda: spaces.Discrete(3, start=-1),
    "masked": lambda: spaces.Discrete(3, start=-1),
    "multi-discrete": lambda: spaces.MultiDiscrete([2, 4, 3], start=[0, -2, 5]),
    "box": lambda: spaces.Box(-1, 3, (2, 1)),
    "unbounded": lambda: spaces.Box(-np.inf, np.inf, (2,), np.float64),
    "multi-binary": lambda: spaces.MultiBinary(2),
}
GAMES = ["tictactoe", "connect4", "go5", "chess", "shogi", "nim"]

ANY = list(FORMS)
TILED = ["box", "scalar", "matrix", "discrete", "multi-discrete", "multi-binary", "tuple", "mixed-dict"]
CHOICES, BOUNDED, ANY_BOX = ["discrete", "masked"], ["box"], ["box", "unbounded"]
EVERY_ACTION = [*CHOICES, "multi-discrete", *ANY_BOX]


class Claim(NamedTuple):
    observations: list[str]
    actions: list[str]
    # Whether it takes an environment that exposes its model in another way than others.
    models: bool = False


CLAIMS = {
    "dqn": Claim(list(tasks.SPACES), CHOICES),
    **dict.fromkeys(["reinforce", "a2c", "a3c", "ppo", "trpo", "bc", "gail"], Claim(ANY, EVERY_ACTION)),
    "q-prop": Claim(ANY, ANY_BOX),
    **dict.fromkeys(["ddpg", "sac", "svg", "naf", "gps", "grasp"], Claim(ANY, BOUNDED)),
    "ilqg": Claim(["box", "scalar", "float-tuple", "float-dict"], BOUNDED),
    "bandit": Claim(ANY, CHOICES, models=True),
    # An image needs the user's `linear_features`.
    **dict.fromkeys(["q-learning", "sarsa", "td-lambda"], Claim([*TILED, "image"], CHOICES, models=True)),
    **dict.fromkeys(["value-iteration", "maxent-irl", "apprenticeship"], Claim([], CHOICES, models=True)),
    **dict.fromkeys(["alphazero", "alphago-zero"], Claim(GAMES, ["game"])),
    "alphago": Claim(["go5"], ["game"]),
    "td-gammon": Claim(["backgammon"], ["dice"]),
}


def cases():
    """(algorithm, observation, action), with each kind that an algorithm claims at least once."""
    algorithms = all_algorithms()
    for turn, (name, claim) in enumerate(CLAIMS.items()):
        forms = claim.observations
        if forms is ANY:
            forms = [each[turn % len(each)] for each in FORMS.values()]
        actions = itertools.islice(itertools.cycle(claim.actions), turn, None)
        yield from ((name, form, next(actions)) for form in forms)
        if claim.models:
            yield from ((name, "model", action) for action in claim.actions)
        if "atari" in algorithms[name].presets:
            yield name, "atari", "discrete"


class Claimed(gymnasium.Env):
    """Random observations of one kind. It fails on an action that is outside its space or its mask."""

    def __init__(self, observation, action, shows_state=False):
        self.observation_space, self.action_space = OBSERVATIONS[observation](), ACTIONS[action]()
        self.masked, self.shows_state = action == "masked", shows_state

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps = 0
        return self.observation_space.sample(), self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        assert not self.masked or self.mask[action + 1]
        self.steps += 1
        return self.observation_space.sample(), self.np_random.normal(), self.steps == 4, False, self.info()

    def info(self):
        # One action a step, so that a policy that ignores the mask is soon found out.
        self.mask = np.arange(3) == self.np_random.integers(3)
        state = {"state": self.np_random.normal(size=2)} if self.shows_state else {}
        return state | ({"action_mask": self.mask.astype(np.int8)} if self.masked else {})


class Modelled(gymnasium.Env):
    """Exposes its model. Every action leads on, and the best is the one that the mask forbids."""

    def __init__(self, action):
        self.observation_space, self.action_space = OBSERVATIONS["model"](), ACTIONS[action]()
        self.masked, self.initial_state_distrib = action == "masked", [1, 0, 0, 0]
        self.P = {s: {a: [(1.0, s + 1, float(a == s), s == 1)] for a in (-1, 0, 1)} for s in (-1, 0, 1)}

    def action_mask(self, state):
        return np.arange(-1, 2) != state

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = -1
        return self.state, self.info()

    def step(self, action):
        assert not self.masked or action != self.state
        ((_, self.state, reward, over),) = self.P[self.state][action]
        return self.state, reward, over, False, self.info()

    def info(self):
        return {"action_mask": self.action_mask(self.state)} if self.masked else {}


gymnasium.register("Claimed-v0", Claimed)
gymnasium.register("Modelled-v0", Modelled)
