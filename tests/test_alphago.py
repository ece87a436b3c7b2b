import json
import os
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from games import game_named, oracle_of, sensible_line, sgf_of
from helpers import run_cli
from PIL import Image
from readiness import check_ready_for_tf_serving

import miai
from miai.agents.alphago import move_terms, value_terms
from miai.cli import text
from miai.environments.games.against_opponent import AgainstOpponent
from miai.environments.games.go_examples import play_for_values
from miai.environments.games.go_planes import SENSIBLE
from miai.networks.alphago import NOT_SENSIBLE, AlphaGoNetworks
from miai.pipelines.algorithms import find_algorithm
from miai.pipelines.jobs.alphago.job import AlphaGoJob
from miai.pipelines.models import weights_of
from miai.pipelines.overrides import flatten, merge
from miai.search.analysis import analyze_lines
from miai.search.mixing import Mix
from miai.search.players import Searcher

pytestmark = pytest.mark.usefixtures("no_validator_process")

GAME = game_named("go5", planes="alphago")
# Examples are turned at random, so the rule's direction is lost.
BESIDE_C3 = ("B3", "D3", "C2", "C4")
QUICK = {
    "network": {"blocks": 1, "width": 8},
    "rollout": {"steps": 40_000, "batch_size": 16, "optimizer.learning_rate": 0.2},
    "supervised": {"steps": 16_000, "batch_size": 64, "optimizer.learning_rate": 0.02},
    "reinforce": {"steps": 1_500, "batch_size": 16, "pool_every": 1, "pool": 2},
    "games": {"steps": 1_500, "batch_size": 16},
    "value": {"steps": 320, "batch_size": 32},
    "evaluation": {"periodic_games": 16, "games": 2, "rollouts": 2, "simulations": 4},
}


def follower(line):
    """Plays to the right of the last stone, or else below it, wherever that is sensible."""
    sensible = np.flatnonzero(GAME.encode(line.state)[..., SENSIBLE])
    last = line.moves[-1] if line.moves else 99
    return next((move for move in (last + 1 if last % 5 < 4 else -1, last + 5) if move in sensible), None)


def write_games(name="games.sgf", seeds=range(300)):
    Path(name).write_bytes(b"".join(sgf_of(sensible_line(GAME, seed, follower, 12)) for seed in seeds))
    return name


def quick_train(settings=None, **options):
    return miai.train("alphago", "go5", data="games.sgf", settings=merge(QUICK, settings or {}), **options)


def stages_of(result):
    return {path.name.partition("-")[0]: path.name for path in Path(result.run, "stages").iterdir()}


def test_losses_have_the_values_worked_out_by_hand():
    logits = np.array([[0, np.log(3), NOT_SENSIBLE], [0, np.log(3), NOT_SENSIBLE], [0, np.log(3), NOT_SENSIBLE]], "f4")
    terms = move_terms({"logits": logits}, {"move": np.array([0, 1, 2], "i4")})
    assert float(terms["loss/policy"]) == pytest.approx((np.log(4) + np.log(4 / 3)) / 3)
    assert float(terms["policy/accuracy"]) == pytest.approx(1 / 3)
    outputs = {"value": np.array([0.5], "f4"), "territory": np.log([[3, 3]], dtype="f4")}
    terms = value_terms(2.0, outputs, {"value": np.array([-1], "f4"), "territory": np.array([[1, -1]], "f4")})
    assert [float(term) for term in terms.values()] == pytest.approx([2.25, np.log(4 / 3) + np.log(4)])


def test_the_papers_policy_has_13_layers_of_192():
    algorithm = find_algorithm("alphago")
    for name in algorithm.presets:
        config = AlphaGoJob.configure(algorithm, algorithm.preset(name))
    policy = AlphaGoNetworks(game_named("go19", planes="alphago"), config.network, None).policy()
    kernels = [tuple(weight.shape) for weight in policy.weights if len(weight.shape) == 4]
    assert kernels == [(5, 5, 48, 192), *[(3, 3, 192, 192)] * 11, (1, 1, 192, 1)]


def first_sensible(inputs):
    sensible = inputs["observation"][..., SENSIBLE].reshape(-1, 25)
    return np.where(sensible.any(axis=1), sensible.argmax(axis=1), 25)


def passing(inputs):
    return np.full(len(inputs["legal"]), 25)


def test_the_reward_is_the_agents_outcome_with_either_colour():
    for agent, opponent, reward in ((first_sensible, passing, 1), (passing, first_sensible, -1)):
        games, rewards = AgainstOpponent(GAME, opponent, 2), [[], []]
        observation = games.reset([])
        for _ in range(60):
            assert observation["observation"][:, 0, 0, 48].tolist() == [1, 0]
            step = games.step(agent(observation | {"legal": observation["action_mask"]}))
            observation = step.observation
            assert not step.reward[~step.ended].any()
            for row in np.flatnonzero(step.ended):
                rewards[row].append(step.reward[row])
        assert rewards == [[reward] * 2] * 2


def test_a_value_game_is_begun_by_one_policy_and_ended_by_the_other():
    games, plies = play_for_values(GAME, first_sensible, passing, 64, 6, np.random.default_rng(0))
    assert sorted(set(plies)) == [1, 2, 3, 4, 5, 6]
    for number, ply in enumerate(plies):
        moves = games.pick([number]).steps & 511
        line = GAME.parse_position(GAME.position_text(moves))
        assert (moves[:ply] < 25).all()
        assert moves[ply:].tolist() == [25, 25]
        assert moves[: min(2, ply - 1)].tolist() == [0, 1][: ply - 1]
        assert games.results[number] == line.result


@pytest.mark.parametrize("share", [0.25, 1.0])
def test_a_leaf_is_worth_the_mix_and_analysis_tells_the_two_apart(share):
    # For Black, the network always says 0.6, and every rollout is lost.
    oracle = oracle_of(value=lambda batch: 1.2 * batch["observation"][:, 0, 0, 48] - 0.6)
    mix = Mix(share, lambda states, seeds: 2.0 * states[:, 0] - 1)
    (found,) = analyze_lines(Searcher(GAME, oracle, 100, mix=mix), [GAME.parse_position("")], 3)
    assert found.network_value == pytest.approx(0.6)
    for each in found.candidates:
        assert (each.value, each.by_network, each.by_rollouts) == pytest.approx((0.6 - 1.6 * share, 0.6, -1), abs=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "game", "data", "cause"),
    [
        ("alphago", "go5", (), "Name them with --data"),
        ("alphago", "connect4", "games.sgf", "cannot play"),
        ("alphazero", "connect4", "games.sgf", "Go only"),
        ("alphago", "go7", "games.sgf", "5 lines, not 7"),
    ],
)
def test_data_that_does_not_fit_is_refused(algorithm, game, data, cause):
    write_games(seeds=[0])
    with pytest.raises(miai.UserError, match=cause):
        miai.train(algorithm, game, data=data, steps=1, settings={"network.blocks": 0})
    assert not list(Path().glob("runs/*"))


def test_all_stages_lead_to_a_model_that_has_learned_the_records():
    write_games()
    result = quick_train()
    assert set(stages_of(result)) == {"rollout", "supervised", "reinforce", "games", "value"}
    summary = miai.inspect(result.run)
    assert list(summary.stages) == ["rollout", "supervised", "reinforce", "games", "value"]
    assert (summary.checkpoint.steps, summary.checkpoint.fraction) == (result.steps, pytest.approx(1))
    assert "\n  supervised  step" in text.summary(summary)
    check_ready_for_tf_serving(Path(result.pushed))
    # A guess would get one in twenty.
    found = miai.evaluate(result.pushed, data=["games.sgf", write_games("new.sgf", range(300, 700))])
    assert found.known_games > 100
    assert found.accuracy > 0.45
    assert found.rollout_accuracy > 0.45
    (analysis,) = miai.analyze(result.pushed, "C3", simulations=50, plot="views.png")
    assert analysis.candidates[0].by_rollouts is not None
    width, height = Image.open("views.png").size
    assert 2 * width == 3 * height
    (bare,) = miai.analyze(f"{result.pushed}@simulations=0", "C3")
    (reinforced,) = miai.analyze(f"{result.pushed}@Policy=Reinforced, simulations=0", "C3")
    assert bare.move in BESIDE_C3
    assert bare.candidates[0].prior != reinforced.candidates[0].prior
    assert miai.analyze(f"{result.pushed}@mix=0", "C3", simulations=8)[0].candidates[0].by_rollouts is None
    with pytest.raises(miai.UserError, match="After the @"):
        miai.analyze(f"{result.pushed}@mix=2", "C3")


@pytest.mark.slow
def test_stages_resume_and_are_reused_until_their_inputs_change():
    write_games()
    first, stopped = quick_train(out="runs/first"), []

    def stop_once(progress):
        if progress.stage == "value" and not stopped:
            stopped.append(progress)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quick_train({"value.territory_weight": 1}, out="runs/second", on_progress=stop_once)
    assert 0.5 < miai.inspect("runs/second").checkpoint.fraction < 1
    Path("games.sgf").unlink()
    second = miai.resume("runs/second")
    assert second.resumed_from == first.steps - 320
    assert {name for name, folder in stages_of(first).items() if stages_of(second)[name] != folder} == {"value"}
    same = [np.array_equal(*pair) for pair in zip(weights_of(first.run), weights_of(second.run), strict=True)]
    assert same[0]
    assert not all(same)
    longer = miai.resume("runs/first", steps=first.steps + 6_000)
    assert longer.resumed_from >= 56_000
    assert longer.steps >= first.steps + 6_000


@pytest.mark.slow
def test_reinforcement_beats_the_records_and_the_search_beats_both():
    Path("games.sgf").write_bytes(b"".join(sgf_of(sensible_line(GAME, seed)) for seed in range(200)))
    settings = {"env.komi": 0.5, "network.width": 16, "supervised.steps": 3_000, "games.steps": 30_000}
    settings |= {"reinforce": {"steps": 60_000, "batch_size": 32, "pool_every": 20, "optimizer.learning_rate": 3e-3}}
    model = quick_train(settings | {"value.steps": 20_000}).pushed
    supervised, reinforced = (f"{model}@simulations=0,policy={name}" for name in ("supervised", "reinforced"))
    rules = {"settings": {"env.komi": 0.5}, "games": 100, "simulations": 200}
    assert miai.match("go5", reinforced, supervised, **rules).score > 0.7
    assert miai.match("go5", model, reinforced, **rules).score > 0.6


@pytest.mark.slow
def test_a_model_trained_under_jax_is_served_and_speaks_gtp():
    settings = [word for key, value in flatten(merge(QUICK)).items() for word in ("--set", f"{key}={value}")]
    arguments = "train", "alphago", "go5", "--data", write_games(), "--out", "run", *settings
    run_cli(*arguments, env=os.environ | {"KERAS_BACKEND": "jax"}, check=True)
    model = miai.resume("run").pushed
    with miai.serve(model, rest_port=0, grpc_port=0, block=False) as server:
        body = json.dumps({"position": "C3", "simulations": 30}).encode()
        with urllib.request.urlopen(f"{server.listening.rest}/v1/models/alphago-go5:move", body) as answer:
            assert "by_rollouts" in json.load(answer)["candidates"][0]
    session = run_cli("engine", f"{model}@simulations=0", input="play b C3\ngenmove w\nquit\n")
    assert session.stdout.split()[2] in BESIDE_C3
    account = json.loads(run_cli("inspect", "games.sgf", "--json").stdout)
    assert account["games"] + account["skipped"] == 300


@pytest.mark.slow
def test_alphazero_starts_from_the_same_examples():
    settings = {"network": {"blocks": 1, "width": 8}, "search": {"simulations": 2, "considered": 2, "batch": 32}}
    settings |= {
        "agent": {"examples_share": 0.9, "batch_size": 64, "learning_starts": 100},
        "optimizer.learning_rate": 0.02,
    }
    settings |= {"evaluation": {"games": 2, "rollouts": 2, "periodic_games": 2, "periodic_simulations": 0}}
    result = miai.train("alphazero", "go5", data=write_games(), steps=30_000, settings=settings)
    assert miai.evaluate(result.run, data=write_games("new.sgf", range(300, 700))).accuracy > 0.4
