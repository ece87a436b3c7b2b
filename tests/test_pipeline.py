import json
import shutil
from pathlib import Path

import gymnasium
import keras
import numpy as np
import pytest
import tasks
from helpers import quick_train
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import miai
from miai import UserError
from miai.core.files import read_arrays, write_arrays
from miai.pipelines.artifacts import Artifacts
from miai.pipelines.infra_validator import validating
from miai.pipelines.pusher import push

pytestmark = pytest.mark.usefixtures("no_validator_process")

LEARN_CHAIN = {"optimizer.learning_rate": 0.01, "agent.target_update_every": 64, "agent.exploration_fraction": 1}
UNTRAINED = {"agent.learning_starts": 10**6}


def same_weights(first, second):
    pairs = zip(miai.load(first).weights(), miai.load(second).weights(), strict=True)
    return all(np.array_equal(a, b) for a, b in pairs)


def test_a_tie_is_pushed_and_a_worse_model_is_not():
    first, tie = (quick_train("dqn", "Chain-v0", LEARN_CHAIN, steps=2000, seed=seed) for seed in (0, 1))
    assert (first.score, tie.score) == (1, 1)
    assert [Path(result.pushed).relative_to(Path.cwd()).as_posix() for result in (first, tie)] == [
        "saved_models/dqn-chain-v0/1",
        "saved_models/dqn-chain-v0/2",
    ]

    def upside_down():
        return gymnasium.wrappers.TransformReward(tasks.Chain(), lambda reward: -reward)

    # Trained to stop at once, which is the worse policy on the real task.
    quitter = quick_train("dqn", upside_down, LEARN_CHAIN, steps=2000)
    worse = quick_train("dqn", "Chain-v0", UNTRAINED, steps=8, init=quitter.run)
    assert same_weights(worse.model, quitter.model)
    assert worse.pushed is None and worse.score == pytest.approx(0.1) and tie.pushed in worse.reason
    assert miai.load("dqn-chain-v0").path.name == "2"

    other_spaces = quick_train(name="dqn-chain-v0")
    assert other_spaces.pushed is None and "other spaces" in other_spaces.reason
    with pytest.raises(UserError, match="shapes"):
        quick_train(init="dqn-chain-v0", out="never")
    assert not Path("never").exists()


def test_init_brings_its_network_and_is_not_lost_to_worse_training():
    shape = {"network.activation": "tanh", "network.hidden": [9], "agent.dueling": False}
    good = quick_train("dqn", "Chain-v0", LEARN_CHAIN | shape, steps=2000)
    ruinous = {"optimizer.learning_rate": 0.1, "agent.discount": 0, "evaluation.episodes": 2}
    tuned = miai.load(miai.train("dqn", "Chain-v0", init=good.model, settings=ruinous, steps=3000).model)
    assert tuned.card.config["network"]["activation"] == "tanh" and tuned.card.chosen_at_step == 0
    assert same_weights(tuned.path, good.model)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "zoom"), [("dqn", 1), ("dqn", 6), ("reinforce", 1), ("ppo", 1)])
def test_the_default_for_pixels_learns_to_catch(algorithm, zoom):
    settings = {"env.zoom": zoom, "evaluation.every": 10_000}
    assert miai.train(algorithm, "Catch-v0", settings=settings, steps=30_000).score > 0.9


def test_a_model_below_the_threshold_is_kept_but_not_pushed():
    result = quick_train(settings={"evaluation.min_score": 499})
    assert result.pushed is None and "min_score" in result.reason
    assert miai.evaluate(result.run).mean == result.score


@pytest.mark.parametrize("algorithm", ["dqn", "reinforce"])
def test_a_seed_gives_one_result(algorithm):
    first, again, other = (quick_train(algorithm, steps=1200, seed=seed) for seed in (3, 3, 4))
    assert same_weights(first.model, again.model) and first.evaluation == again.evaluation
    assert not same_weights(first.model, other.model)
    assert miai.evaluate(first.model, seed=3) == first.evaluation


def test_the_best_checkpoint_is_exported_and_the_latest_among_equals(monkeypatch):
    from miai.core.scores import Score
    from miai.pipelines.jobs import environment_trainer

    scripted, seen = iter([1.0, 5.0, 5.0, 2.0]), []

    class ScriptedArena(environment_trainer.Arena):
        def score(self, decide, seeds, max_steps):
            seen.append((decide({"observation": np.ones((1, 4), np.float32)})["q_values"], set(seeds)))
            return Score.of([next(scripted)])

    monkeypatch.setattr(environment_trainer, "Arena", ScriptedArena)
    model = miai.load(quick_train(settings={"evaluation.every": 200}, steps=800).model)
    assert (model.card.steps, model.card.chosen_at_step) == (800, 600)
    exported = model.predict(np.ones((1, 4)))["q_values"]
    assert [np.allclose(exported, q_values, atol=1e-5) for q_values, _ in seen] == [False, False, True, False]


def test_only_a_run_without_a_budget_stops_when_solved():
    settings = {"evaluation": {"solved_score": 0, "every": 100, "settling": 1}}
    stopped = quick_train(settings=settings, steps=None)
    assert (stopped.steps, stopped.solved, miai.inspect(stopped.run).checkpoint.fraction) == (200, True, 1)
    assert quick_train(settings=settings, steps=400).steps == 400
    assert quick_train(settings=settings, steps=None, minutes=0.05).train_seconds >= 3


def test_tensorboard_has_curves_histograms_settings_and_an_animation():
    events = EventAccumulator(str(Path(quick_train("dqn", "Noise-v0").run, "tensorboard"))).Reload()
    scalars = {"episode/return", "evaluation/return", "loss/q", "value/q", "schedule/epsilon", "speed/steps_per_second"}
    assert scalars <= events.PluginTagToContent("scalars").keys()
    assert any("kernel" in tag for tag in events.PluginTagToContent("histograms"))
    settings = b"".join(events.PluginTagToContent("hparams").values())
    assert b"agent.discount" in settings and b"dqn-noise-v0-" in settings
    assert len(events.Tensors("speed/steps_per_second")) >= 30
    table = events.Tensors("network")[0].tensor_proto.string_val[0].decode()
    assert all(f"| {tag} |" in table for tag in events.PluginTagToContent("histograms"))
    assert events.Tensors("evaluation/episode")[0].tensor_proto.string_val[2].startswith(b"GIF")


def test_watch_films_the_first_evaluation_episode(monkeypatch):
    result = quick_train("reinforce", "Noise-v0")
    watched = miai.watch(result.run, out="episode.gif")
    assert (watched.score, Image.open("episode.gif").n_frames) == (result.evaluation.returns[0], 5)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    with pytest.raises(UserError, match="--out"):
        miai.watch(result.run)


def test_a_factory_and_a_network_from_python_must_be_given_again():
    shapes = []

    def network(shape):
        shapes.append(shape)
        return keras.Sequential([keras.layers.Dense(7, "tanh"), keras.layers.Dropout(0.1)])

    result = quick_train("dqn", tasks.Counter, network=network)
    assert set(shapes) == {(2,)} and (2, 7) in [weight.shape for weight in miai.load(result.model).weights()]
    with pytest.raises(UserError, match="own network"):
        miai.resume(result.run, env=tasks.Counter)
    with pytest.raises(UserError, match="Python function"):
        miai.evaluate(result.run)
    assert miai.evaluate(result.run, env=tasks.Counter).mean == result.score
    assert miai.resume(result.run, steps=500, env=tasks.Counter, network=network).resumed_from == 400


def test_loading_runs_no_code_that_the_user_did_not_name(tmp_path, monkeypatch):
    Path("halving.py").write_text(
        "import gymnasium\n"
        "def wrap_environment(env):\n"
        "    return gymnasium.wrappers.TransformReward(env, lambda reward: reward / 2)\n"
    )
    result = quick_train(module="halving.py")
    for call in (miai.resume, miai.evaluate):
        with pytest.raises(UserError, match=r"--module halving\.py"):
            call(result.run)
    assert miai.evaluate(result.run, module="halving.py").mean == result.score
    assert miai.evaluate(result.run, env="CartPole-v1").mean == 2 * result.score

    Path("planted.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    card = Path(result.model, "assets.extra", "model_card.json")
    card.write_text(json.dumps(json.loads(card.read_text()) | {"environment": {"name": "planted:CartPole-v1"}}))
    with pytest.raises(UserError, match="Unknown environment"):
        miai.evaluate(result.model)
    assert not Path("ran").exists()


def test_the_validator_stops_a_model_that_is_broken_or_answers_otherwise():
    stage = Path(quick_train().model).parents[1]
    for damage, message in (("answers", "the policy's"), ("variables", "does not load")):
        artifacts = Artifacts(Path(shutil.copytree(stage, damage)))
        if damage == "answers":
            probe = read_arrays(artifacts.probe)
            write_arrays(artifacts.probe, probe | {"answer/q_values": probe["answer/q_values"] + 1})
        else:
            shutil.rmtree(artifacts.saved_model / "variables")
        with validating(artifacts):
            pass
        assert message in artifacts.infra_validator.read().reason
        assert push(artifacts, Path("served")) is None


def test_a_record_from_a_later_format_is_refused():
    Path("run").mkdir()
    Path("run/run.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="Upgrade miai"):
        miai.inspect("run")
