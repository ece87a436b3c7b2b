import json
import os
import subprocess
import time
from pathlib import Path

import games
import numpy as np
import pytest
from games import game_named, oracle_of
from helpers import command, run_cli
from PIL import Image
from readiness import check_ready_for_tf_serving

import miai
from miai.agents import resignation
from miai.agents.alphazero import AlphaZero, AlphaZeroSettings
from miai.agents.window import Window
from miai.core.threads import Halt
from miai.networks.optimizers import OptimizerSettings
from miai.networks.tower import TowerSettings, build_tower
from miai.pipelines.algorithms import find_algorithm
from miai.pipelines.checkpoints import Checkpoints
from miai.pipelines.config import convert_config
from miai.pipelines.jobs.game_config import GameConfig
from miai.pipelines.jobs.game_trainer import GameTrainer
from miai.pipelines.models import weights_of
from miai.pipelines.overrides import flatten, merge
from miai.search.matches import MatchResult
from miai.search.self_play import PlayedGame, SearchSettings, SelfPlay

pytestmark = pytest.mark.usefixtures("no_validator_process")

QUICK = {
    "network": {"blocks": 1, "width": 8},
    "search": {"simulations": 8, "batch": 16, "workers": 2},
    "agent": {"learning_starts": 100, "batch_size": 32, "window": 2_000},
    "evaluation": {"every": 1_000, "periodic_games": 4, "games": 4, "rollouts": 4, "simulations": 4},
}


def quick_train(game="tictactoe", algorithm="alphazero", settings=None, steps=600, **options):
    return miai.train(algorithm, game, settings=merge(QUICK, settings or {}), steps=steps, **options)


def summaries_of(result):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return EventAccumulator(str(Path(result.run, "tensorboard"))).Reload().Tags()


def self_played(game, moves=400):
    worker = SelfPlay(game, oracle_of(), SearchSettings(simulations=4, batch=4), np.random.default_rng(0))
    return worker.play(moves, Halt())[1]


def scripted(game, position, values=None, **changes):
    line = game.parse_position(position)
    plies = len(line.moves)
    targets = np.zeros((plies, game.max_legal), np.float16)
    targets[:, 0] = 1
    fields = {"movers": np.arange(plies, dtype=np.int8) % 2, "values": np.array(values or [0] * plies, np.float32)}
    fields |= {"full": np.ones(plies, bool), "targets": targets, "result": line.result, "final_state": line.state}
    return PlayedGame(np.array(line.moves), **fields | {"resigned": False, "may_resign": False} | changes)


def test_value_targets_alternate_and_a_draws_are_zero():
    game = game_named("tictactoe")
    window = Window(game, 10, False, np.random.default_rng(0))
    assert window.rows_of(scripted(game, "a1 b1 a2 b2 a3"), 1.0)["value"].tolist() == [1, -1, 1, -1, 1]
    assert not window.rows_of(scripted(game, "a3 b3 c3 b2 a2 c2 b1 a1 c1"), 1.0)["value"].any()
    # For the first player the search saw 0, 0, 0, −0.5 and 1; each target is half its own and half the next.
    blended = window.rows_of(scripted(game, "a1 b1 a2 b2 a3", [0, 0, 0, 0.5, 1]), 0.5)["value"]
    assert blended.tolist() == [0.03125, -0.0625, 0.125, -0.25, 1]


def test_a_sample_is_a_position_of_the_turned_game():
    game = game_named("go5", komi=0.5)
    played = scripted(game, "B1 C1 B2 C2 B3 C3 B4 C4 B5 D5 C5 D4 pass pass")
    played.full[:], played.targets = np.arange(14) == 3, np.zeros((1, 26), np.float16)
    played.targets[0, 1] = 1
    window = Window(game, 10, True, np.random.default_rng(0))
    window.append(window.rows_of(played, 1.0))
    expected = set()
    for moves in game.symmetries().moves:
        early, whole = (game.parse_position(game.position_text(moves[played.moves[:plies]])) for plies in (3, 14))
        inputs, owners = game.inputs(early.state), game.territory(whole.state)[0]
        expected.add((inputs["observation"].tobytes(), inputs["legal"].tobytes(), moves[1], tuple(-owners.ravel())))
    batch = window.sample(100, 10)
    rows = zip(*(batch[name] for name in ("observation", "legal", "policy", "territory")), strict=True)
    assert {
        (planes.tobytes(), legal.tobytes(), policy.argmax(), tuple(owners)) for planes, legal, policy, owners in rows
    } == expected
    # White has 14 points to 11, and the komi.
    assert batch["value"][0] == 1 and batch["lead"][0] == pytest.approx(np.tanh(3.5 / 10))


@pytest.mark.parametrize(
    ("name", "moves", "taken"), [("chess", "e2e4 d7d5 e4d5 d8d6", 1), ("shogi", "7g7f 3c3d 8h2b+ 4a3b", 9)]
)
def test_the_lead_in_chess_and_shogi_is_the_material_of_the_next_plies(name, moves, taken):
    game = game_named(name)
    played = scripted(game, moves, result=0)
    leads = Window(game, 10, False, np.random.default_rng(0)).rows_of(played, 1.0)["lead"]
    # Only the last position shows the capture. In shogi a bishop changes sides, and another is promoted.
    np.testing.assert_allclose(leads, np.tanh(taken * np.array([0.7**3, -(0.7**2), 0.7, -1]) / 12), rtol=1e-5)


def test_the_window_keeps_the_newest_rows_through_a_checkpoint():
    game = game_named("connect4")
    window, restored = (Window(game, 50, True, np.random.default_rng(0)) for _ in range(2))
    for played in self_played(game):
        rows = window.rows_of(played, 1.0)
        rows["value"][:] = window.count + np.arange(len(rows["value"]))
        window.append(rows)
    restored.restore(window.state(), ((start, rows) for start, _, rows in window.rows_since(0)))
    for newest in (20, 1000):
        batch, again = window.sample(2000, newest), restored.sample(2000, newest)
        assert set(batch["value"]) == set(range(window.count - min(newest, 50), window.count))
        assert all(np.array_equal(batch[name], again[name]) for name in batch)


def test_the_loss_is_the_papers_and_a_huge_illegal_logit_does_no_harm():
    game, rng = game_named("go5"), np.random.default_rng(0)
    tower, window = build_tower(game, TowerSettings(blocks=1, width=4)), Window(game, 999, False, rng)
    tower.set_weights([rng.normal(0, 0.2, weight.shape) for weight in tower.weights])
    for played in self_played(game):
        window.append(window.rows_of(played, 1.0))
    batch = window.sample(16, 999) | {"learning_rate": np.array(0, np.float32), "scored": np.arange(16) < 8}
    batch["legal"][:, 0], batch["policy"][:, 0] = False, 0
    (bias,) = (weight for weight in tower.weights if weight.shape == (26,))
    bias.assign(np.eye(26)[0] * 1e9)
    agent = AlphaZero(tower, tower, window, AlphaZeroSettings(l2=0.01), OptimizerSettings(), xla=False)
    out = {name: np.asarray(each, float) for name, each in tower({"observation": batch["observation"]}).items()}
    log_p = out["logits"] - np.log(np.exp(np.where(batch["legal"], out["logits"], -np.inf)).sum(axis=1, keepdims=True))
    owned, p_owned = (1 + batch["territory"]) / 2, 1 / (1 + np.exp(-out["territory"]))
    expected = {
        "value": np.mean((batch["value"] - out["value"]) ** 2),
        "policy": -np.mean((batch["policy"] * log_p).sum(axis=1)),
        "l2": 0.01 * sum(np.sum(weight.astype(float) ** 2) for weight in tower.get_weights()),
        "territory": -1.5 * np.mean((owned * np.log(p_owned) + (1 - owned) * np.log(1 - p_owned))[:8]) / 2,
        "lead": 0.5 * np.mean((batch["lead"] - out["lead"])[:8] ** 2) / 2,
    }
    assert {name: float(value) for name, value in agent.update(batch).items()} == pytest.approx(expected, rel=1e-4)
    assert all(np.isfinite(weight).all() for weight in tower.get_weights())
    priors = agent.decide({name: batch[name] for name in ("observation", "legal")})["policy"]
    np.testing.assert_allclose(priors, np.exp(np.where(batch["legal"], log_p, -np.inf)), atol=1e-5)


def test_resignation_keeps_false_positives_under_five_percent():
    game, rng = game_named("tictactoe"), np.random.default_rng(0)

    def played_out(count):
        """The first player wins, after a dip in value that may reach −1. The loser's value falls to −1."""
        dips = -(rng.random(count) ** 4)
        return dips, [scripted(game, "a1 b1 a2 b2 a3", [dip, 0, 0, -1, 1]) for dip in dips]

    assert (
        resignation.resignation_threshold(resignation.with_games(resignation.no_evidence(), played_out(10)[1]))
        == -np.inf
    )
    threshold = resignation.resignation_threshold(
        resignation.with_games(resignation.no_evidence(), played_out(1000)[1])
    )
    assert 0.025 < np.mean(-(rng.random(100_000) ** 4) < threshold) < 0.05


@pytest.mark.parametrize("algorithm", ["alphazero", "alphago-zero"])
def test_every_preset_is_valid_and_the_papers_have_their_sizes(algorithm):
    chosen = find_algorithm(algorithm)
    configs = {name: convert_config(GameConfig(), chosen.preset(name, "go")) for name in chosen.presets}
    assert {config.agent.gate for config in configs.values()} == {0.55 if algorithm == "alphago-zero" else None}
    paper = configs["paper"]
    assert paper.agent.symmetries == paper.search.symmetric == (algorithm == "alphago-zero")
    assert (paper.network.blocks + 1, paper.network.width, paper.search.dirichlet_alpha) == (20, 256, 0.03)


@pytest.mark.slow
def test_the_papers_tower_has_the_weights_that_its_description_gives():
    settings = convert_config(GameConfig(), find_algorithm("alphago-zero").preset("paper", "go"))
    tower = build_tower(game_named("go19", **settings.env), settings.network)
    trunk = 9 * 17 * 256 + 38 * 9 * 256 * 256 + 39 * 2 * 256
    policy, value = 2 * 256 + 4 + 722 * 362 + 362, 256 + 2 + 361 * 256 + 256 + 257
    # The heads for territory and lead are there too, without weight in the loss.
    assert sum(np.prod(weight.shape) for weight in tower.trainable_weights) == trunk + policy + value + 2 * 257


@pytest.mark.parametrize(
    ("algorithm", "root"), [("alphazero", "gumbel"), pytest.param("alphago-zero", "puct", marks=pytest.mark.slow)]
)
def test_the_bare_network_learns_to_play_nim_perfectly(algorithm, root):
    settings = {"search": {"root": root, "random_opening": 4, "simulations": 16}, "optimizer.learning_rate": 1e-2}
    settings |= {"evaluation": {"periodic_games": 32, "periodic_simulations": 0, "opening": 1, "every": 500}}
    # Two perfect players tie, so a gate above a half would keep the first of them, whose values are still rough.
    settings |= {"agent.gate": 0.4} if algorithm == "alphago-zero" else {}
    result = quick_train("nim", algorithm, settings, 5_000, module=games.__file__)
    taken = [count for count in range(10) if (10 - count) % 4]
    found = miai.analyze(
        result.pushed, positions=["0 " * count for count in taken], simulations=0, module=games.__file__
    )
    assert [int(each.move) + 1 for each in found] == [(10 - count) % 4 for count in taken]
    assert min(each.value for each in found) > 0.5
    with pytest.raises(miai.UserError, match="--set env"):
        miai.match("nim", result.pushed, "random", settings={"env.counters": 5}, module=games.__file__)


def test_a_seed_gives_one_result_which_ties_with_the_served_version_and_resumes():
    first, second = (quick_train(settings={"network.batch_norm": True}) for _ in range(2))
    assert all(np.array_equal(a, b) for a, b in zip(weights_of(first.run), weights_of(second.run), strict=True))
    assert second.pushed.endswith("2") and "(50.0%)" in second.reason
    assert miai.evaluate(second.pushed).returns == second.evaluation.returns
    resumed = miai.resume(second.run, steps=1_000)
    assert resumed.resumed_from == second.steps and 1_000 <= resumed.steps < 1_100

    game, model = game_named("tictactoe"), miai.load(first.pushed)
    inputs = game.inputs(game.parse_position("b2").state)
    served, (live,) = model.predict(inputs), miai.analyze(first.run, "b2", simulations=0, top=9)
    assert served.keys() == {"policy", "value"} and served["policy"][0, 4] == 0
    assert served["value"][0] == pytest.approx(live.value, abs=0.03)
    for each in live.candidates:
        assert served["policy"][0, game.parse_move(each.move)] == pytest.approx(each.prior, abs=0.02)


def test_the_gate_keeps_the_best_network_at_play_until_one_wins_over_55_percent(monkeypatch):
    wins, seen = iter([11, 12, 0]), []

    class Scripted(GameTrainer):
        def _match(self, first, second, games, steps):
            won = next(wins, 0)
            return MatchResult.of(("latest", "best"), [1] * won + [-1] * (20 - won))

        def _evaluate(self, *arguments):
            super()._evaluate(*arguments)
            seen.append((self.agent.actor.get_weights()[-1], self.agent.policy.network.get_weights()[-1]))

        def _film(self, *_):
            pass

    monkeypatch.setattr("miai.pipelines.jobs.game_job.GameTrainer", Scripted)
    result = quick_train(algorithm="alphago-zero", steps=2_800)
    (_, start), (kept, refused), (promoted, better), (still, worse) = seen
    assert np.array_equal(kept, start) and not np.array_equal(kept, refused)
    assert np.array_equal(promoted, better) and np.array_equal(still, better) and not np.array_equal(still, worse)
    assert np.array_equal(weights_of(result.run)[-1], better)


def test_go_goes_through_the_pipeline_to_tensorboard_and_pictures():
    result = quick_train("go5", steps=2_000, settings={"env.komi": 0.5})
    tags = summaries_of(result)
    scalars = {"loss/policy", "loss/value", "loss/territory", "evaluation/elo", "episode/length"}
    assert scalars | {"speed/simulations_per_second"} <= set(tags["scalars"])
    assert {"evaluation/board", "evaluation/episode"} <= set(tags["images"])
    check_ready_for_tf_serving(result.pushed)
    Path("game.sgf").write_text("(;SZ[5]KM[0.5];B[cc];W[bb];B[dd])")
    (found,) = miai.analyze(result.pushed, sgf="game.sgf", move=2, simulations=50, plot="board.png", top=26)
    assert found.position == "C3 B4" and sum(each.visits for each in found.candidates) == 50
    assert found.candidates[0].variation[0] == found.move and Image.open("board.png").size == (798, 798)
    watched = miai.watch(result.pushed, out="game.gif")
    assert Image.open("game.gif").n_frames == watched.steps + 1


@pytest.mark.slow
def test_a_worse_model_is_not_pushed_and_the_command_line_plays_the_better():
    good = quick_train(steps=4_000, settings={"evaluation": {"games": 40, "simulations": 0}, "agent.reuse": 2})
    bad = quick_train(steps=20, settings={"evaluation": {"games": 40, "simulations": 0}})
    assert good.pushed and not bad.pushed and "Against the served version" in bad.reason
    played = json.loads(
        run_cli("match", "tictactoe", "alphazero-tictactoe", "random", "--opening", 0, "--games", 20, "--json").stdout
    )
    assert played["losses"] == 0 and played["wins"] + played["draws"] == 20 and played["elo"] > 200
    Path("positions.txt").write_bytes(b"\xef\xbb\xbfA1 b1 a2 b2\r\n\r\n# over\r\na1,b1,a2,b2,a3 \r\n")
    shown = run_cli("analyze", "alphazero-tictactoe", "--positions", "positions.txt", "--json")
    assert [(row["move"], row["value"]) for row in map(json.loads, shown.stdout.splitlines())] == [
        ("a3", 1),
        (None, -1),
    ]
    assert not shown.stderr
    assert "Best: a3" in run_cli("analyze", "alphazero-tictactoe", "--position", "a1 b1 a2 b2").stdout
    assert run_cli("perft", "connect4", 3).stdout == "343\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["chess", "shogi"])
def test_chess_and_shogi_go_through_the_pipeline(name):
    result = quick_train(name, steps=1_500, settings={"search": {"batch": 2, "simulations": 2}, "agent.reuse": 1})
    assert result.pushed and "loss/policy" in summaries_of(result)["scalars"]
    (found,) = miai.analyze(result.pushed, "startpos", simulations=20, plot="board.png", top=99)
    assert sum(each.prior for each in found.candidates) == pytest.approx(1, abs=1e-3)
    miai.match(name, result.pushed, "random", games=1, simulations=0, records="games")
    assert [file.suffix for file in Path("games").iterdir()] == [".pgn" if name == "chess" else ".usi"]


@pytest.mark.slow
def test_self_play_that_is_stopped_under_jax_resumes_with_its_window():
    settings = flatten(QUICK | {"checkpoint_seconds": 0.1})
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    arguments = command("train", "alphago-zero", "connect4", "--steps", 10**7, "--out", "run", *options)
    with subprocess.Popen(arguments, env=os.environ | {"KERAS_BACKEND": "jax"}) as process:
        while process.poll() is None and len(list(Path("run").glob("checkpoints/replay/[0-9]*"))) < 2:
            time.sleep(0.05)
        process.terminate()
    reached = miai.inspect("run").checkpoint.steps
    window = Window(game_named("connect4"), 2_000, True, np.random.default_rng(0))
    Checkpoints(Path("run/checkpoints")).load(window)
    assert window.count and window.sample(50, 2_000)["observation"][..., 3].all()
    result = miai.resume("run", steps=reached + 200)
    assert result.resumed_from == reached > 0 and result.pushed


@pytest.mark.slow
def test_a_network_of_your_own_takes_the_trunks_place():
    import keras

    result = quick_train(network=lambda shape: keras.Sequential([keras.layers.Conv2D(5, 3, padding="same")]))
    assert weights_of(result.run)[0].shape == (3, 3, 4, 5)
    assert miai.analyze(result.pushed, "a1 b1 a2 b2")[0].move == "a3"


@pytest.mark.parametrize(
    ("algorithm", "task", "settings", "cause"),
    [
        ("dqn", "connect4", {}, "alphazero"),
        ("alphazero", "CartPole-v1", {}, "dqn"),
        ("alphazero", "connect-4", {}, "Did you mean connect4"),
        ("alphazero", "go9", {"env.kommi": 6}, "Did you mean env.komi"),
        ("alphazero", "go9", {"search.simulation": 6}, "search.simulations"),
        ("alphazero", "go19", {"agent.window": 10**10}, "Set agent.window"),
        ("alphazero", "go19", {"search.simulations": 10**6, "network.blocks": 0}, "fewer simulations"),
        ("alphazero", "connect4", {"network.heads": "pooled"}, "moves that are cells"),
    ],
)
def test_a_mistake_is_refused_before_a_run_is_made(algorithm, task, settings, cause):
    with pytest.raises(miai.UserError, match=cause):
        miai.train(algorithm, task, settings=settings, out="run")
    assert not Path("run").exists()
