"""Every algorithm against every kind of space that it claims, and against those that it does not."""

import json
import re
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import games
import numpy as np
import pytest
from claims import ACTIONS, CLAIMS, FORMS, GAMES, cases
from clients import eventually
from helpers import ROOT, command
from inline import Inline
from readiness import check_graph
from tiny_runs import tiny_run

import miai
from miai.core.errors import Interrupted
from miai.environments.games.backgammon import as_observation
from miai.environments.sources import find_source
from miai.pipelines.algorithms import all_algorithms
from miai.pipelines.scaling import host, workers

pytestmark = pytest.mark.usefixtures("no_validator_process")

SAMPLING = {"reinforce", "a2c", "a3c", "ppo", "trpo", "q-prop", "sac", "svg", "bc", "gail"}
TILING = {"q-learning", "sarsa", "td-lambda"}
BOARDS = [*GAMES, "backgammon"]
FEATURES = "from keras import ops\nlinear_features = lambda batch: ops.mean(ops.cast(batch, 'float32'), (1, 2)) / 255\n"


class Server(NamedTuple):
    folder: Path
    url: str

    def ask(self, path, body):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(self.url + path, body and json.dumps(body).encode(), timeout=60) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            return json.load(error)

    def wait_for(self, name):
        def is_served():
            health = self.ask("/health", None)
            assert name not in str(health.get("broken")), health
            return name in health["models"]

        eventually(is_served)

    def predict(self, name, signature, inputs):
        body = {"signature_name": signature, "inputs": {key: np.asarray(rows).tolist() for key, rows in inputs.items()}}
        answer = self.ask(f"/v1/models/{name}:predict", body)
        assert "error" not in answer, answer
        # A lone output comes without its name.
        return answer["outputs"] if isinstance(answer["outputs"], dict) else {"action": answer["outputs"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One `miai serve` for all the models, which it finds as they are pushed."""
    folder = tmp_path_factory.mktemp("served")
    arguments = command("serve", folder, "--rest-port", 0, "--grpc-port", 0, "--json", "--set", "poll_seconds=0.2")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        try:
            yield Server(folder, json.loads(process.stdout.readline())["rest"])
        finally:
            process.kill()


def task_for(algorithm, observation, action):
    """The environment's name, the settings, and any module."""
    if observation in BOARDS:
        return observation, {}, games.__file__ if observation == "nim" else None
    if observation == "atari":
        return "ALE/Breakout-v5", {"env.max_num_frames_per_episode": 80, "evaluation.periodic_episodes": 1}, None
    if observation == "model":
        return "Modelled-v0", {"env.action": action}, None
    options = {"observation": observation, "action": action}
    if algorithm == "gps" and observation not in ("box", "scalar"):
        options["shows_state"] = True
    if algorithm in TILING and observation == "image":
        Path("features.py").write_text(FEATURES)
        return "Claimed-v0", {"env": options}, "features.py"
    return "Claimed-v0", {"env": options}, None


def stop_at_the_end(progress):
    """As Ctrl-C would, just before the last evaluation and the export."""
    if progress.fraction >= 1 or progress.stage == "supervised":
        raise Interrupted(signal.SIGINT)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "observation", "action"), list(cases()))
def test_it_trains_resumes_exports_and_is_served(server, monkeypatch, algorithm, observation, action):
    # Each A3C worker would take longer to start than its case takes. test_algorithms.py has real ones.
    monkeypatch.setattr(workers, "Processes", Inline)
    monkeypatch.setattr(host, "keep_to_cores", lambda count: None)
    (env, settings, module), name = task_for(algorithm, observation, action), f"{algorithm}-{observation}-{action}"
    # XLA would double the time. DQN has it with each encoder, and each algorithm's own tests have it too.
    settings |= {} if algorithm == "dqn" or observation in BOARDS else {"hardware.xla": False}
    arguments = tiny_run(algorithm, env, settings)
    with pytest.raises(Interrupted):
        miai.train(**arguments, module=module, out="run", name=name, on_progress=stop_at_the_end)
    reached = miai.inspect("run").checkpoint.steps
    total = max(reached, arguments["steps"]) + arguments["steps"] // 2 + 1
    result = miai.resume("run", steps=total, module=module, push_to=server.folder)
    assert 0 < result.resumed_from == reached < result.steps
    assert json.loads(Path(result.model).parents[1].joinpath("trainer/manifest.json").read_text())["updates"]

    check_graph(result.pushed)
    model = miai.load(result.pushed)
    assert ("sample" in model.signatures) == (algorithm in SAMPLING)
    server.wait_for(name)
    if observation in BOARDS:
        play_game(server, name, model, games.game_named(observation, **model.card.environment.options))
    else:
        with closing(find_source(env, model.card.environment.options, workers=0).make(draw=False)) as environment:
            play_episodes(server, name, model, environment)
    shutil.rmtree(server.folder / name)


def play_episodes(server, name, model, env):
    space, asked, answered = env.action_space, [], []
    for seed in range(2):
        (observation, info), memory = env.reset(seed=seed), [0] if model.card.algorithm == "ilqg" else None
        model.reset()
        for _ in range(3):
            row = {part.name: leaf(observation, part.path) for part in model.card.task.parts}
            row |= {"state": memory} if memory is not None else {}
            mask = np.array(info["action_mask"], bool) if "action_mask" in info else None
            row |= {} if mask is None else {"action_mask": mask}
            inputs = {key: [value] for key, value in row.items()}
            outputs = server.predict(name, model.card.signature, inputs)
            action, memory = np.array(outputs["action"], space.dtype)[0], outputs.get("state", [None])[0]
            np.testing.assert_allclose(action, model.act(observation, mask), atol=1e-5)
            assert space.contains(action)
            if "sample" in model.signatures:
                drawn = server.predict(name, "sample" if mask is None else "sample_masked", inputs)["action"]
                assert space.contains(np.array(drawn, space.dtype)[0]) and (mask is None or mask[drawn[0] + 1])
            asked.append(row)
            answered.append(action)
            observation, _, over, _, info = env.step(action)
            if over:
                break
    together = server.predict(name, model.card.signature, {key: [row[key] for row in asked] for key in asked[0]})
    np.testing.assert_allclose(together["action"], answered, atol=1e-3)


def leaf(observation, path):
    return leaf(observation[path[0]], path[1:]) if path else observation


def play_game(server, name, model, game):
    state = game.deal(np.random.default_rng(0))
    for _ in range(2):
        moves = game.legal_moves(state)
        inputs = as_observation(game.plays(state)[1]) if game.task.dice else game.inputs(state)
        served, local = server.predict(name, "serving_default", inputs), model.predict(inputs)
        for output in local:
            np.testing.assert_allclose(served[output], local[output], atol=1e-5)
        if game.task.dice:
            move = moves[np.argmax(served["value"])]
        else:
            (move,) = moves[game.policy_index[state[0], moves] == np.argmax(served["policy"])]
        state = game.play(state, move)
    # A server runs no code of the user's, so it does not know the rules of their game.
    if not game.task.dice and game.name != "nim":
        searched = server.ask(f"/v1/models/{name}:move", {"position": "", "simulations": 4})
        assert searched["move"] == miai.analyze(model.path, "", simulations=4)[0].move
        assert game.parse_position(searched["move"]).moves


def test_the_claims_are_the_registrys_and_the_manuals():
    algorithms, listed = all_algorithms(), list(cases())
    assert CLAIMS.keys() == algorithms.keys(), "Give each algorithm a row in claims.py."
    rows = re.findall(r"^\| (\[?`.*?)\|(.*?)\|", (ROOT / "docs/algorithms.md").read_text(), re.MULTILINE)
    manual = {name: actions for names, actions in rows for name in re.findall("`([a-z0-9-]+)`", names)}
    for name, algorithm in algorithms.items():
        tested = {action for other, _, action in listed if other == name}
        assert tested == set(CLAIMS[name].actions) and tested - {"masked", "unbounded"} == set(algorithm.actions)
        words = set(re.findall(r"\w+", manual[name]))
        kinds = {"discrete": "Discrete", "masked": "Discrete", "multi-discrete": "MultiDiscrete", "box": "Box"}
        assert {kind for kind, word in kinds.items() if word in words} == tested & kinds.keys(), name
        assert ("unbounded" in tested) == ("Box" in words and "bounded" not in words), name
        families = {"pixels": FORMS["image"], "atari": ["atari"], "model": ["model"]}
        for family in families.keys() & algorithm.presets.keys():
            assert any(other == name and seen in families[family] for other, seen, _ in listed), (name, family)


def refusals(algorithm):
    """(observation, action, what the message must say) for all that it does not claim."""
    claim = CLAIMS[algorithm]
    plays = claim.actions[0] not in ACTIONS
    seen, action = ("box" if claim.observations else "model"), "discrete" if plays else claim.actions[0]
    yield from (
        (game, None, "cannot play") for game in ("tictactoe", "go5", "backgammon") if game not in claim.observations
    )
    for other in ACTIONS.keys() - claim.actions:
        bounds = other == "unbounded" and "box" in claim.actions
        yield "box", other, "finite" if bounds else "Wrap the" if other == "multi-binary" else "Use one of"
    if not plays:
        yield "text", action, "Wrap the"
    if seen == "model":
        yield from ((kind, action, "exposes no model") for kind in FORMS)
    if algorithm in ("ilqg", "gps"):
        yield from ((kind, action, "a state of real numbers") for kind in FORMS.keys() - {"box"})
    if algorithm in TILING:
        yield from ((kind, action, "linear_features") for kind in ("image", "dict"))


@pytest.mark.parametrize("algorithm", CLAIMS)
def test_what_it_does_not_claim_is_refused(algorithm):
    data = [Path("empty.npz")] if all_algorithms()[algorithm].data == "required" else []
    for file in data:
        file.touch()
    for observation, action, message in refusals(algorithm):
        options = {"env": {"observation": observation, "action": action}} if action else {}
        with pytest.raises(miai.UserError, match=message):
            miai.train(algorithm, "Claimed-v0" if action else observation, settings=options, data=data, steps=1)
    assert not Path("runs").exists()
