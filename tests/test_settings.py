import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from miai import UserError
from miai.agents import placement
from miai.core.records import DiscreteActions, Part, Task
from miai.core.schedules import Budget, Position, advance
from miai.core.scores import Score
from miai.environments.atari import SCREEN
from miai.networks.torsos import NetworkSettings
from miai.pipelines.algorithms import all_algorithms, find_algorithm
from miai.pipelines.config import build_config
from miai.pipelines.overrides import merge, parse_assignments, read_config_file

DQN = find_algorithm("dqn")


def configure(*assignments):
    return build_config(DQN.agent_type(), merge({"steps": 1}, parse_assignments(assignments)))


@pytest.mark.parametrize("name", [name for name, each in all_algorithms().items() if each.agent])
def test_every_family_has_a_preset_that_survives_being_stored(name):
    algorithm = find_algorithm(name)
    assert "flat" in algorithm.presets
    if not algorithm.job:
        assert "pixels" in algorithm.presets and ("atari" in algorithm.presets) == ("discrete" in algorithm.actions)
    for preset in algorithm.presets:
        config = build_config(algorithm.agent_type(), algorithm.preset(preset))
        assert build_config(algorithm.agent_type(), msgspec.json.decode(msgspec.json.encode(config))) == config


def test_the_nature_preset_is_the_papers():
    config = build_config(DQN.agent_type(), DQN.preset("nature"))
    agent = config.agent
    assert (config.steps, agent.replay_size, agent.learning_starts) == (50_000_000, 1_000_000, 50_000)
    assert (agent.epsilon_start, agent.epsilon_end, agent.exploration_fraction * config.steps) == (1, 0.1, 1_000_000)
    assert (agent.batch_size, agent.update_every, agent.updates, agent.target_update_every) == (32, 4, 1, 10_000)
    assert (agent.discount, agent.n_steps, agent.loss, agent.clip_rewards) == (0.99, 1, "huber", True)
    assert not (agent.double or agent.dueling or agent.prioritized)
    assert config.optimizer.rate_at(0) == config.optimizer.rate_at(1) == 2.5e-4


def test_values_are_read_as_people_type_them():
    config = configure(
        "agent.replay_size=1e5", " agent.double = False ", "network.hidden=64,32", "agent.discount=.9",
        "optimizer.name=sgd", "optimizer.clip_norm=None", "env.is_slippery=False", "env.map_name=8x8",
    )  # fmt: skip
    assert (config.agent.replay_size, config.agent.double, config.agent.discount) == (100_000, False, 0.9)
    assert (config.network.hidden, config.optimizer.name, config.optimizer.clip_norm) == ((64, 32), "sgd", None)
    assert config.env == {"is_slippery": False, "map_name": "8x8"}
    assert configure("network.hidden=64").network.hidden == (64,)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("agent.discuont=0.9", "Did you mean agent.discount"),
        ("learning_rate=0.1", "Did you mean optimizer.learning_rate"),
        ("gamma=0.9", "Did you mean agent.discount"),
        ("agent.discount=1.5", "agent.discount cannot be 1.5"),
        ("optimizer.learning_rate=nan", "optimizer.learning_rate cannot be nan"),
        ("agent.batch_size=2.5", "agent.batch_size cannot be 2.5"),
        ("network.activation=swish", "Choose from: logistic, relu, tanh"),
        ("network.hidden=[64,0]", "network.hidden cannot be"),
        ("agent=5", "Unknown setting 'agent'"),
        ("agent.discount", "KEY=VALUE"),
        pytest.param("agent.discount=\udcff", "not UTF-8", id="bytes"),
        ("Agent.Discount=0.9", "Did you mean agent.discount"),
        pytest.param("agent.discount=" + "9" * 5000, "agent.discount cannot be", id="digits"),
        pytest.param("env." * 3000 + "a=1", "nested 32 deep", id="depth"),
    ],
)
def test_a_bad_setting_is_explained(assignment, message):
    with pytest.raises(UserError, match=message):
        configure(assignment)


def test_a_config_saved_on_windows_reads_the_same(tmp_path):
    path, text = tmp_path / "config.toml", "[agent]\ndiscount = 0.9  # γ\n"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_config_file(path) == {"agent": {"discount": 0.9}}
    for content, message in (
        (text.encode("utf-16"), "not UTF-8"),
        (b"a = \n", "line 1"),
        (b"a=" + b"[" * 9999, "TOML"),
        (b"a=" + b"9" * 5000, "TOML"),
        (b"a." * 9999 + b"a=1", "nested 32 deep"),
        (b"[agent]\r\ndouble = True", "line 2, .* in 'double = True'"),
        ("steps\xa0= 5".encode(), r"steps\\xa0= 5"),
    ):
        path.write_bytes(content)
        with pytest.raises(UserError, match=message):
            read_config_file(path)


@given(st.lists(st.tuples(st.integers(1, 1000), st.integers(1, 1000), st.booleans()), min_size=1, max_size=6))
def test_no_change_of_budget_winds_a_schedule_back(stretches):
    position = Position()
    for total, taken, by_clock in stretches:
        start, budget = position, Budget(minutes=total) if by_clock else Budget(steps=total)
        position = advance(budget, start, start.steps + taken, start.seconds + 60 * taken)
        assert start.fraction <= position.fraction <= 1
        if start.steps >= total:
            assert position.fraction == start.fraction
        elif position.steps >= total:
            assert position.fraction == pytest.approx(1)


def test_the_rest_of_a_schedule_is_spread_over_the_rest_of_a_longer_budget():
    assert advance(Budget(steps=1050), Position(50, 0, 0.5), 550, 0).fraction == 0.75
    assert advance(Budget(steps=1000, minutes=1), Position(), 100, 30).fraction == 0.5


def test_a_scores_interval_is_students():
    returns = [3.0, 9.0, 4.0, 8.0, 1.0]
    assert Score.of(returns).interval == pytest.approx(stats.ttest_1samp(returns, 0).confidence_interval(0.95))
    assert Score.of([3.0]).interval is None


@pytest.mark.parametrize(
    ("part", "gpu", "fast_bfloat16", "expected"),
    [
        (Part("observation", (4,), "float32"), False, True, (True, False, 1)),
        (SCREEN, False, True, (False, True, 6)),
        (SCREEN, False, False, (False, False, 6)),
        (SCREEN, True, True, (True, False, 6)),
    ],
)
def test_placement_follows_the_network_and_the_machine(monkeypatch, part, gpu, fast_bfloat16, expected):
    for name, value in (("has_gpu", gpu), ("cpu_has_bfloat16", fast_bfloat16), ("core_count", 8)):
        monkeypatch.setattr(placement, name, lambda value=value: value)
    chosen = placement.place(placement.HardwareSettings(), Task((part,), DiscreteActions(2)), NetworkSettings(), 2)
    assert (chosen.xla, chosen.bfloat16, chosen.threads) == expected
