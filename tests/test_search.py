import numpy as np
import pytest
from games import game_named, oracle_of, random_lines, solve

from miai.core.threads import Halt
from miai.search.analysis import analyze_lines
from miai.search.batched import Search
from miai.search.exhaustive import minimax
from miai.search.players import Searcher, rollout_searcher
from miai.search.selection import Tuning
from miai.search.self_play import SearchSettings, SelfPlay
from miai.search.tree import DIRICHLET, GUMBEL, NONE

ONLY = np.array([0])


def analyze(game, position, oracle, simulations, **options):
    return analyze_lines(Searcher(game, oracle, simulations, **options), [game.parse_position(position)], 99)[0]


def patterned(game, seed=0):
    """An oracle whose answers are arbitrary, but fixed by the position."""
    weights = np.random.default_rng(seed).normal(size=(np.prod(game.shape), game.move_count + 1)) / 4

    def project(batch):
        return batch["observation"].reshape(len(batch["legal"]), -1) @ weights

    return oracle_of(lambda batch: np.exp(project(batch)[:, 1:] / 2), lambda batch: np.tanh(project(batch)[:, 0]))


def root_edges(search):
    return search.forest.edges[0, : search.forest.nodes[0, 0]["count"]]


def finish(search):
    while not len(search.step()):
        pass
    return search.conclude(ONLY, np.zeros(1))


def test_puct_equals_a_plain_recursive_search():
    game = game_named("go9")
    oracle, tuning, nodes = patterned(game), Tuning(exploration=1.1, first_play_reduction=-1.0), {}

    def simulate(state, path):
        if path not in nodes:
            answer, moves = oracle(game.inputs(state)), game.legal_moves(state)
            nodes[path] = moves, answer["policy"][0, moves], np.zeros(len(moves)), np.zeros(len(moves))
            return answer["value"][0]
        moves, priors, visits, totals = nodes[path]
        index = np.argmax(totals / np.maximum(visits, 1) + 1.1 * priors * np.sqrt(visits.sum() + 1) / (1 + visits))
        value = -simulate(game.play(state, moves[index]), (*path, index))
        visits[index] += 1
        totals[index] += value
        return value

    for _ in range(151):
        simulate(game.initial(), ())
    search = Search(game, oracle, 1, 150, np.random.default_rng(0), tuning)
    found = search.run(ONLY, bool)
    assert root_edges(search)["visits"].tolist() == nodes[()][2].tolist()
    np.testing.assert_allclose(root_edges(search)["total"], nodes[()][3], rtol=1e-3)
    np.testing.assert_allclose(found.targets[0], nodes[()][2] / 150, atol=1e-4)


def test_sequential_halving_spends_its_visits_and_its_target_is_the_papers():
    game = game_named("go9")
    search = Search(game, patterned(game), 1, 24, np.random.default_rng(0), Tuning(considered=8, value_scale=0.1))
    gumbel = np.random.default_rng(1).gumbel(size=(1, 82))
    search.begin(ONLY, np.array([24]), np.array([GUMBEL]), gumbel)
    found, edges = finish(search), root_edges(search)
    visits, prior, tried = edges["visits"], edges["prior"].astype(float), edges["visits"] > 0
    # Three phases of eight visits, for eight, four and two moves.
    assert sorted(visits[tried]) == [1, 1, 1, 1, 3, 3, 7, 7]
    assert set(np.flatnonzero(tried)) == set(np.argsort(gumbel[0] + np.log(prior))[-8:])
    q = edges["total"] / np.maximum(visits, 1)
    mixed = (search.forest.nodes[0, 0]["value"] + 24 * np.average(q[tried], weights=prior[tried])) / 25
    logits = np.log(prior) + (50 + 7) * 0.1 * (1 + np.where(tried, q, mixed)) / 2
    np.testing.assert_allclose(found.targets[0], np.exp(logits) / np.exp(logits).sum(), rtol=1e-3)
    assert found.moves[0] == np.argmax(np.where(visits == 7, gumbel[0] + logits, -np.inf))


def test_dirichlet_noise_moves_the_visits_and_temperature_shapes_the_choice():
    game = game_named("connect4")
    search = Search(game, oracle_of(), 1, 70, np.random.default_rng(0))
    search.begin(ONLY, np.array([70]), np.array([DIRICHLET]), np.array([[0, 0, 9.0, 0, 0, 0, 0]]))
    visits = finish(search).targets[0] * 70
    assert visits[2] == pytest.approx(70 * (0.25 + 0.75 / 7), abs=2.5)
    for temperature in (1, 0.5):
        moves = search.conclude(np.zeros(4000, np.int64), np.full(4000, float(temperature))).moves
        expected = visits ** (1 / temperature)
        np.testing.assert_allclose(np.bincount(moves) / 4000, expected / expected.sum(), atol=0.03)


@pytest.mark.parametrize(
    ("name", "position", "move"),
    [
        ("connect4", "121212", "1"),
        ("connect4", "7121212", "1"),
        ("nim", "2 2 0", "2"),
        ("go5", "B1 C1 B2 C2 B3 C3 B4 C4 B5 C5 pass", "pass"),
    ],
)
def test_a_win_in_one_is_taken_whatever_its_prior(name, position, move):
    game = game_named(name)
    blind = oracle_of(lambda batch: np.arange(game.move_count) != game.parse_move(move))
    found = analyze(game, position, blind, 1)
    assert (found.move, found.value, found.candidates[0].proven) == (move, 1, "win")


@pytest.mark.parametrize("position", ["12121", "712131"])
def test_both_colours_block_a_loss_in_one(position):
    found = analyze(game_named("connect4"), position, oracle_of(lambda _: np.array([1e-9, 1, 1, 1, 1, 1, 1])), 10)
    assert found.move == "1"


@pytest.mark.parametrize("name", ["tictactoe", "nim", "double-nim"])
def test_proofs_and_minimax_agree_with_a_plain_solver(name):
    game, known, rng = game_named(name), {}, np.random.default_rng(0)
    lines = [
        line for line in random_lines(game, 6) if line.result is None and (len(line.moves) > 1 or name != "tictactoe")
    ]

    def worth(line, move):
        after = game.play(line.state, move)
        return solve(game, after, known) * (1 if after[0] == line.mover else -1)

    for line, found in zip(lines, analyze_lines(rollout_searcher(game, 20_000), lines, 9), strict=True):
        truth = solve(game, line.state, known)
        assert worth(line, game.parse_move(found.move)) == truth
        for each in found.candidates:
            assert each.proven in (None, ["draw", "win", "loss"][worth(line, game.parse_move(each.move))])
        assert truth == 0 or found.value == truth
        move, value = minimax(game, line.state, 10, rng, bool)
        assert value == worth(line, move) == truth


def check_tree(search):
    tree, nodes, edges = search.forest.trees[0], search.forest.nodes[0], search.forest.edges[0]
    assert tree["pending"] == 0 and not edges["pending"][: tree["edges"]].any()
    states = {0: search.forest.roots[0]}
    for index, node in enumerate(nodes[: tree["nodes"]]):
        own = edges[node["first"] : node["first"] + node["count"]]
        assert own["move"].tolist() == search.game.legal_moves(states[index]).tolist()
        assert node["pending"] == 0 and node["visits"] == 1 + own["visits"].sum()
        for offset in np.flatnonzero(own["child"] != NONE):
            child = own["child"][offset]
            assert index < child < tree["nodes"]
            assert (nodes[child]["parent"], nodes[child]["via"]) == (index, node["first"] + offset)
            states[child] = search.game.play(states[index], own["move"][offset])


@pytest.mark.parametrize("name", ["connect4", "go5"])
@pytest.mark.parametrize("leaves", [1, 8])
def test_a_reused_tree_stays_whole_with_and_without_virtual_loss(name, leaves):
    game = game_named(name)
    search, reused = Search(game, patterned(game), 1, 60, np.random.default_rng(0), batch=leaves, symmetric=True), []
    while game.outcome(search.forest.roots[0]) is None:
        moves = search.run(ONLY, bool, leaves).moves
        check_tree(search)
        search.advance(ONLY, moves)
        check_tree(search)
        reused.append(search.forest.trees[0]["nodes"])
    assert 20 < max(reused) <= 60


def test_virtual_loss_fills_batches_and_the_cache_saves_calls_until_it_is_emptied():
    game, calls = game_named("connect4"), []

    def counted(batch):
        calls.append(len(batch["legal"]))
        return oracle_of()(batch)

    search = Search(game, counted, 1, 320, np.random.default_rng(0), batch=16)
    search.run(ONLY, bool, 16)
    assert len(calls) < 40
    search.set_root(0, game.initial())
    search.run(ONLY, bool)
    asked = search.evaluations
    search.set_root(0, game.initial())
    search.run(ONLY, bool)
    # Two positions may share a place in the cache.
    assert search.evaluations < asked + 10
    search.forget_answers()
    search.set_root(0, game.initial())
    search.run(ONLY, bool)
    assert search.evaluations > asked + 150


def test_a_leaf_that_is_turned_gets_its_priors_turned_back():
    game = game_named("go5")
    # It likes the point of the last move's mirror image through the centre, however the board is turned.
    oracle = oracle_of(
        lambda batch: 1e-6 + np.pad(batch["observation"][..., 7].reshape(-1, 25)[:, ::-1], ((0, 0), (0, 1)))
    )
    for seed in range(8):
        search = Search(game, oracle, 1, 1, np.random.default_rng(seed), symmetric=True)
        search.set_root(0, game.parse_position("A2").state)
        assert game.move_name(search.run(ONLY, bool).moves[0]) == "E4"


def test_a_line_of_two_thousand_repeating_plies_finishes():
    game = game_named("corridor")
    search = Search(game, None, 1, 3, np.random.default_rng(0))
    assert search.run(ONLY, bool).values[0] == 0
    assert minimax(game, game.initial(), 64, np.random.default_rng(0), bool) == (0, 0)
    worker = SelfPlay(game, oracle_of(), SearchSettings(simulations=2, batch=1), np.random.default_rng(0))
    (played,) = worker.play(2_000, Halt())[1]
    assert (len(played.moves), played.result) == (2_000, 0)


@pytest.mark.parametrize("root", ["gumbel", "puct"])
def test_self_play_records_legal_games_and_resigns_only_where_it_may(root):
    game = game_named("go5")
    settings = SearchSettings(root=root, simulations=8, fast_simulations=2, full_share=0.5, random_opening=3, batch=16)
    worker = SelfPlay(game, patterned(game), settings, np.random.default_rng(0), played_out=0.5)
    made, games = worker.play(2_000, Halt(), resign_below=-0.6)
    assert made >= 2_000 and {played.resigned for played in games} == {False, True}
    assert 0.35 < np.concatenate([played.full for played in games]).mean() < 0.6
    for played in games:
        line = game.parse_position("")
        targets = iter(played.targets)
        for move, full in zip(played.moves, played.full, strict=True):
            legal = game.legal_moves(line.state)
            assert move in legal
            assert not full or next(targets)[: len(legal)].sum() == pytest.approx(1, abs=0.01)
            line.play(move)
        assert played.may_resign or not played.resigned
        assert played.result == (2 * played.movers[-1] - 1 if played.resigned else line.result)


def test_one_root_can_be_searched_again_and_again():
    game = game_named("connect4")
    search = Search(game, patterned(game), 2, 10, np.random.default_rng(0))
    for searches in range(1, 7):
        search.run(ONLY, bool)
        (tree, _), nodes = search.forest.trees, search.forest.nodes[0]
        assert tree["nodes"] <= len(nodes) and nodes[0]["visits"] == 1 + 10 * searches
