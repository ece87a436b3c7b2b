"""The policy-gradient and continuous-control algorithms through the whole pipeline."""

from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
import tasks
from helpers import TASKS, quick_train
from readiness import check_ready_for_tf_serving
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import miai
from miai import MiaiError

pytestmark = pytest.mark.usefixtures("no_validator_process")

slow = pytest.mark.slow
SAMPLING = {"ppo", "sac", "svg"}


@pytest.mark.parametrize(
    ("algorithm", "space", "agent"),
    [
        pytest.param("ppo", "image", {"memory": 4}, marks=slow),
        ("ddpg", "box", {}),
        pytest.param("sac", "discrete", {}, marks=slow),
        pytest.param("svg", "box", {"model_steps": 1}, marks=slow),
        pytest.param("naf", "box", {"imagination_steps": 2}, marks=slow),
    ],
)
def test_it_trains_resumes_logs_and_serves(algorithm, space, agent):
    first = quick_train(algorithm, "Noise-v0", {"env": {"space": space, "continuous": True}, "agent": agent}, steps=120)
    result = miai.resume(first.run, steps=240)
    assert (result.resumed_from, result.steps) == (120, 240)
    scalars = EventAccumulator(str(Path(result.run, "tensorboard"))).Reload().PluginTagToContent("scalars")
    assert any(tag.startswith("loss/") for tag in scalars)
    check_ready_for_tf_serving(result.model)

    env, model = tasks.Noise(space, continuous=True), miai.load(result.model)
    observation = env.reset(seed=0)[0]
    assert env.action_space.contains(model.act(observation))
    assert ("sample" in model.signatures) == (algorithm in SAMPLING)
    if algorithm in SAMPLING:
        drawn = [model.act(observation, sample=True) for _ in range(20)]
        assert all(map(env.action_space.contains, drawn)) and np.std(drawn, axis=0).min() > 0.1


def test_multi_discrete_actions_are_served():
    model = miai.load(quick_train("a2c", "Dials-v0", {"optimizer.learning_rate": 0.02}, steps=2000).model)
    assert model.card.score.mean == 3 and model.act(1).tolist() == [1, 1, 7]
    assert all(tasks.Dials.action_space.contains(model.act(0, sample=True)) for _ in range(20))
    check_ready_for_tf_serving(model.path)


@slow
def test_the_statistics_of_observations_are_in_the_export():
    def far_off():
        space = gymnasium.spaces.Box(0, 1e4, (1,))
        return gymnasium.wrappers.TransformObservation(tasks.Aim(), lambda side: 5000 + side.astype("f4") * 9, space)

    model = miai.load(quick_train("ppo", far_off, {"optimizer.learning_rate": 0.01}, steps=3000).model)
    np.testing.assert_allclose(model.predict([[5000], [5009]])["action"], [[0.1, 2], [0.3, -8]], rtol=0.05)


@slow
def test_ddpgs_default_for_pixels_learns_where_a_dot_is():
    def picture(side):
        pixels = np.full((8, 8, 1), 90, np.uint8)
        pixels[4, 1 + 5 * side[0]] = 255
        return pixels

    def dotted():
        return gymnasium.wrappers.TransformObservation(
            tasks.Aim(), picture, gymnasium.spaces.Box(0, 255, (8, 8, 1), "u1")
        )

    assert miai.train("ddpg", dotted, steps=8000).score > -0.1


@slow
def test_mujoco_trains_and_exports():
    result = quick_train("ddpg", "HalfCheetah-v5", {"env.max_episode_steps": 20}, steps=200)
    assert result.pushed and miai.load(result.model).predict(np.zeros((2, 17)))["action"].shape == (2, 6)
    assert not list(Path().glob("MUJOCO*"))
    # The run has already tried to draw. Without a screen, a second try must fail as gently as the first.
    try:
        assert miai.watch(result.run, out="cheetah.gif").steps == 20
    except miai.UserError as error:
        assert "MUJOCO_GL" in str(error)


@slow
def test_a3cs_workers_learn_together_end_on_the_budget_and_resume():
    result = quick_train("a3c", "Chain-v0", {"optimizer.learning_rate": 0.01}, steps=8000, module=TASKS)
    assert (result.steps, result.score) == (8000, 1) and not psutil.Process().children()

    # With no time to learn anew, the policy is good only if the workers started from the checkpoint.
    again = miai.resume(result.run, steps=8080, module=TASKS)
    assert (again.resumed_from, again.steps) == (8000, 8080)
    assert miai.load(again.model).card.chosen_at_step == 8080
    assert miai.load(again.model).predict([10, 11, 12])["probabilities"][:, 1].min() > 0.9


@slow
def test_a_failure_in_an_a3c_worker_is_reported():
    settings = {"env": {"bad_step": 30, "bad": "raise"}, "agent.workers": 1, "evaluation.every": 10**6}
    with pytest.raises(MiaiError, match="the simulator broke"):
        quick_train("a3c", "Counter-v0", settings, module=TASKS)
    assert not psutil.Process().children()
