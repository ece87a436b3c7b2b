"""Crews, relays and the loops that use them, with workers in this process. test_ray.py has a real cluster."""

import shutil
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from games import game_named, oracle_of
from helpers import ROOT, quick_train, stored_transitions
from hypothesis import given
from hypothesis import strategies as st
from inline import Inline

import miai
from miai.core.errors import MiaiError
from miai.core.schedules import Budget, Position
from miai.core.threads import Halt
from miai.environments.games.go_rollouts import FEATURES, RolloutPolicy
from miai.pipelines.loops.clock import Clock
from miai.pipelines.reports.curves import read_curves
from miai.pipelines.scaling import crew, host, leaves, relay, workers
from miai.pipelines.scaling.crew import Crew
from miai.pipelines.scaling.sent_models import SentModel
from miai.search.analysis import analyze_lines
from miai.search.mixing import Mix
from miai.search.players import Searcher

pytestmark = pytest.mark.usefixtures("no_validator_process")


@pytest.fixture(autouse=True)
def all_cores_stay_ours(monkeypatch):
    monkeypatch.setattr(host, "keep_to_cores", lambda count: None)


@pytest.fixture
def on_inline(monkeypatch):
    """Gives the options that put a command's workers on this cluster."""

    def options(cluster):
        monkeypatch.setattr(workers, "_open_ray", lambda *_: cluster)
        return {"ray_address": "local"}

    return options


class Echo:
    def __init__(self, site):
        self.serial = site.serial

    def work(self, order, weights):
        return order.most_steps

    def square(self, number):
        if number is None:
            raise miai.UserError("No number.")
        return number**2


def test_a_crew_replaces_the_dead_and_answers_each_item_once():
    cluster = Inline(3, fatal={2, 7, 8})
    answers = list(Crew(cluster, None, Echo, False).map("square", range(20)))
    assert sorted(answers) == [(n, n**2) for n in range(20)] and cluster.hired == 6


def test_a_crew_passes_errors_on_and_gives_up_on_a_worker_that_always_dies():
    with pytest.raises(miai.UserError, match="No number"):
        list(Crew(Inline(1), None, Echo, False).map("square", [None]))
    with pytest.raises(MiaiError, match="TypeError"):
        list(Crew(Inline(1), None, Echo, False).map("square", ["text"]))
    with pytest.raises(MiaiError, match="died 3 times"):
        list(Crew(Inline(1, fatal=range(99)), None, Echo, False).map("square", [1]))


@given(st.integers(1, 5), st.integers(1, 300), st.sets(st.sampled_from(range(2, 60, 9))), st.booleans())
def test_a_relay_ends_on_the_budget_whoever_dies(size, budget, fatal, in_rounds):
    clock = Clock(Budget(budget * 4), Position(), time.monotonic())
    between = relay.Relay(team := Crew(Inline(size, fatal), None, Echo, False), clock, 4, 7)
    while not clock.spent:
        arrived = between.gather(list, Halt()) if in_rounds else between.exchange(list)
        assert len(team.notes()) <= size * relay.QUEUE_DEPTH
        clock.tick(4 * sum(steps for _, steps in arrived))
    assert clock.position.steps == budget * 4 and not team.notes()


def test_no_order_goes_out_while_a_worker_lags_too_far(monkeypatch):
    monkeypatch.setattr(crew, "wait", lambda *_: None)
    team, late, answered = Crew(Inline(2), None, Echo, False), Future(), 0
    team._members[0].link.call = lambda *_: late
    between = relay.Relay(team, Clock(Budget(minutes=1), Position(), time.monotonic()), 1, 1)
    for _ in range(100):
        answered += len(between.exchange(list))
    assert 4 < answered <= (relay.MAX_LAG + 1) * relay.QUEUE_DEPTH * 2
    late.set_result(1)
    assert between.exchange(list) and len(between.exchange(list)) == 2 * relay.QUEUE_DEPTH


def test_a_model_travels_with_its_manner(tmp_path):
    shutil.copytree(ROOT / "saved_models/alphazero-connect4", "model")
    sent = SentModel.of("model@simulations=9")
    shutil.rmtree("model")
    (analysis,) = miai.analyze(sent.arrive(tmp_path / "spare"), "44")
    assert sum(each.visits for each in analysis.candidates) == 9


def test_a_search_on_workers_equals_one_here_through_a_death(on_inline):
    here, there = (
        miai.analyze("alphazero-connect4", "4453", simulations=200, **where)[0].candidates
        for where in ({}, on_inline(Inline(3, fatal={9})))
    )
    assert [(each.move, each.visits) for each in there] == [(each.move, each.visits) for each in here]


def test_rollouts_on_workers_reach_their_own_leaves(monkeypatch):
    game = game_named("go5", planes="alphago")
    rollouts = RolloutPolicy(game, np.zeros(FEATURES, np.float32))
    here = Searcher(game, oracle_of(), 300, mix=Mix(0.5, rollouts))

    monkeypatch.setattr(leaves.LeafWorker, "__init__", lambda self, site: setattr(self, "_searcher", here))
    oracle = leaves.SpreadOracle(Crew(Inline(3, fatal={5}), None, leaves.LeafWorker, False))
    there = replace(here, oracle=oracle, mix=leaves.SpreadMix(0.5, None, oracle))
    ours, theirs = (analyze_lines(each, [game.parse_position("C3")], 30) for each in (here, there))
    assert ours == theirs and len({each.by_rollouts for each in ours[0].candidates}) > 3


def test_actors_teach_dqn_the_best_policy_through_deaths(on_inline):
    settings = {"agent": {"prioritized": True, "target_update_every": 64}, "order_steps": 8}
    settings |= {"optimizer.learning_rate": 0.01}
    result = quick_train("dqn", "Chain-v0", settings, 2400, **on_inline(cluster := Inline(2, fatal={20})))
    assert (result.steps, result.score, cluster.hired) == (2400, 1, 3)
    staleness = read_curves(Path(result.run, "tensorboard"))["workers/staleness"].values
    assert 0 < staleness.max() <= 4 * 32


def test_each_step_of_the_actors_is_stored_once_through_a_death_and_a_resume(on_inline):
    settings = {"order_steps": 5, "agent.learning_starts": 10**6}
    result = quick_train("dqn", "Counter-v0", settings, 400, **on_inline(Inline(2, fatal={6})))
    miai.resume(result.run, steps=600, **on_inline(Inline(1)))
    transitions = stored_transitions(result.run)
    assert len(transitions) == len(set(transitions)) == 600


@pytest.mark.slow
def test_svgs_actors_send_the_densities_of_their_actions(on_inline):
    settings = {"agent.model_steps": 1, "agent.learning_starts": 0, "optimizer.learning_rate": 1e-9}
    result = quick_train("svg", "Regulator-v0", settings, 200, **on_inline(Inline(1)))
    importance = read_curves(Path(result.run, "tensorboard"))["policy/importance"].values
    assert importance == pytest.approx(1, abs=0.2)


@pytest.mark.slow
def test_a3cs_far_workers_learn_into_the_learners_weights(on_inline):
    result = quick_train("a3c", "Chain-v0", {"optimizer.learning_rate": 0.01}, 6000, **on_inline(Inline(2, {50})))
    assert (result.steps, result.score) == (6000, 1)
    assert miai.load(result.model).predict([10, 11, 12])["probabilities"][:, 1].min() > 0.9


def test_self_play_workers_get_the_learners_weights_and_feed_its_window(on_inline, monkeypatch):
    from test_alphazero import quick_train

    from miai.pipelines.scaling.self_players import SelfPlayer

    sums, rows, work = [], [], SelfPlayer.work

    def watched(self, order, given):
        share = work(self, order, given)
        sums.append(sum(weights.sum() for weights in self._actor.get_weights()))
        rows.extend(len(played.moves) - np.isnan(played.values).sum() for played in share.games)
        return share

    monkeypatch.setattr(SelfPlayer, "work", watched)
    result = quick_train(settings={"search.round_moves": 2}, **on_inline(Inline(2, fatal={5})))
    stored = max(int(file.stem.partition("-")[2]) for file in Path(result.run).glob("checkpoints/*/*-*.zst"))
    assert 600 <= result.steps < 640 and stored == sum(rows) > 400 and len(set(sums)) > 2


def test_a_match_in_shares_counts_and_records_each_game_once(on_inline):
    options = {"games": 301, "opening": 0, "records": "records"}
    result = miai.match("tictactoe", "minimax:9", "random", **options, **on_inline(Inline(2, fatal={2})))
    assert (len(result.outcomes), len(list(Path("records").iterdir())), result.losses) == (301, 301, 0)
    # The first player wins more often, so the colours alternate across the shares too.
    assert result.players == ("minimax:9", "random") and np.mean(result.outcomes[::2]) > np.mean(result.outcomes[1::2])


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("ppo", {"workers": 2}, "These do: a3c, "),
        ("trpo", {"settings": {"hardware.devices": 2}}, "does not take hardware.devices"),
        ("dqn", {"workers": 10**6}, "from 1 to 256"),
        ("dqn", {"ray_address": "head"}, "HOST:PORT"),
    ],
)
def test_a_way_to_scale_that_cannot_work_is_refused(algorithm, options, message):
    with pytest.raises(miai.UserError, match=message):
        miai.train(algorithm, "CartPole-v1", **options)
    assert not list(Path().iterdir())
