import numpy as np
import pytest
from games import game_named, sensible_line
from sgfmill import boards

from miai.environments.games import go_patterns, go_planes, go_rollouts
from miai.environments.games.go_records import Records
from miai.environments.games.go_rollouts import BOARD, RolloutPolicy
from miai.environments.games.go_rules import STATE


def chain_of(board, point):
    """Its stones and liberties, on another library's board."""
    stones, liberties, todo = {point}, set(), [point]
    while todo:
        row, column = todo.pop()
        for near in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if min(near) >= 0 and max(near) < board.side and near not in stones:
                if board.get(*near) is None:
                    liberties.add(near)
                elif board.get(*near) == board.get(*point):
                    stones.add(near)
                    todo.append(near)
    return len(stones), len(liberties)


def test_counts_equal_those_from_playing_each_move_on_another_board():
    game = game_named("go7", planes="alphago")
    for seed in range(3):
        board, state, placed = boards.Board(7), game.initial(), {}
        for ply, move in enumerate(sensible_line(game, seed).moves):
            color, legal, expected = "bw"[ply % 2], game.legal_moves(state), np.zeros((7, 7, 44), int)
            expected[..., 3] = 1
            for point in np.ndindex(7, 7):
                counts = {0: {color: 0, None: 2}.get(board.get(*point), 1)}
                if board.get(*point):
                    counts |= {4: ply - 1 - placed[point], 12: chain_of(board, point)[1] - 1}
                elif point[0] * 7 + point[1] in legal:
                    after = board.copy()
                    after.play(*point, color)
                    stones, liberties = chain_of(after, point)
                    counts |= {20: len(board.list_occupied_points()) + 1 - len(after.list_occupied_points())}
                    counts |= {36: liberties - 1} | ({28: stones - 1} if liberties == 1 else {})
                expected[point][[first + min(count, 7) for first, count in counts.items()]] = 1
            planes = game.encode(state)
            assert (planes[..., :44] == expected).all()
            assert (planes[..., 47:] == [0, color == "b"]).all()
            state = game.play(state, move)
            if move != game.pass_move:
                board.play(*divmod(move, 7), color)
                placed[divmod(move, 7)] = ply


def marked(game, position, plane):
    planes = game.encode(game.parse_position(position).state)
    return [game.move_name(move) for move in np.flatnonzero(planes[..., plane])]


def test_a_ladder_is_read_across_the_board():
    game = game_named("go19", planes="alphago")
    # White's D4 has the liberties E4 and D5. Chased from D5, it runs to the upper right.
    chase = "C4 D4 D3 {} E3 pass"
    assert marked(game, chase.format("pass"), go_planes.LADDER_CAPTURE) == ["D5"]
    assert marked(game, chase.format("Q16"), go_planes.LADDER_CAPTURE) == []
    assert marked(game, chase.format("Q4"), go_planes.LADDER_CAPTURE) == ["D5"]
    assert marked(game, chase.format("pass") + " D5", go_planes.LADDER_ESCAPE) == []
    assert marked(game, chase.format("Q16") + " D5", go_planes.LADDER_ESCAPE) == ["E4"]


def test_a_capture_escapes_a_ladder_and_an_eye_is_not_sensible():
    game = game_named("go7", planes="alphago")
    # Black's D4 is in atari, as is White's C4. Running to E4 leaves one liberty.
    assert marked(game, "D4 C4 B4 D5 C5 E5 pass F4 pass D3", go_planes.LADDER_ESCAPE) == ["C3"]
    assert "A1" not in marked(game, "A2 pass B1 pass", go_planes.SENSIBLE)
    assert "A1" in marked(game, "A2 pass B1 B2", go_planes.SENSIBLE)


def random_policy(game, scale=0.7):
    weights = np.random.default_rng(0).normal(0, scale, go_patterns.FEATURES).astype(np.float32)
    return RolloutPolicy(game, weights), weights


def records_of(*games):
    return Records.of(
        [np.array(moves) + 512 * (np.arange(len(moves)) % 2) for moves in games], [0] * len(games), [0] * len(games)
    )


def loss_of(policy, moves):
    return policy.study(records_of(moves), [0]).loss[0]


def test_odds_that_are_kept_up_equal_those_made_afresh():
    game = game_named("go9")
    tables, checked = random_policy(game)[0]._tables, 0
    for seed in range(3):
        moves = sensible_line(game, seed).moves
        for plies in range(len(moves)):
            kept, fresh, states = np.zeros(1, BOARD)[0], np.zeros(1, BOARD)[0], game.initial().view(STATE)
            gradient = np.zeros(go_patterns.FEATURES, np.float32)
            go_rollouts._study(tables, game.rules, states, kept, records_of(moves[:plies]).steps, gradient)
            go_rollouts._begin(tables, states[0], fresh)
            assert all((kept[name] == fresh[name]).all() for name in ("odds", "block_odds", "total"))
            checked += 1
    assert checked > 250


def test_equal_weights_give_equal_chances():
    game = game_named("go5")
    assert loss_of(RolloutPolicy(game, np.zeros(go_patterns.FEATURES)), [12, 7, 3]) == pytest.approx(
        np.log(25 * 24 * 23)
    )


def test_a_turned_game_with_the_colours_swapped_is_as_likely():
    game = game_named("go9")
    policy = random_policy(game)[0]
    moves = np.array(sensible_line(game, 0).moves)
    plain, *turned = (np.diff([loss_of(policy, t[moves[:n]]) for n in range(90)]) for t in game.symmetries().moves)
    # But for a diamond that is its own image, which keeps a weight for each of two like replies.
    assert np.isclose(turned, plain, atol=1e-3).all(axis=0).mean() > 0.75
    assert loss_of(policy, [game.pass_move, *moves]) == pytest.approx(loss_of(policy, moves), abs=1e-3)


def test_the_gradient_is_the_slope_of_the_loss():
    game = game_named("go7")
    (policy, weights), moves = random_policy(game), sensible_line(game, 1).moves
    gradient = policy.study(records_of(moves), [0]).gradient
    direction = np.random.default_rng(1).normal(0, 0.01, len(weights))
    up, down = (loss_of(RolloutPolicy(game, weights + sign * direction), moves) for sign in (1, -1))
    assert (up - down) / 2 == pytest.approx(gradient @ direction, rel=0.02)


def test_rollouts_draw_moves_as_the_loss_rates_them():
    game, count = game_named("go5"), 20_000
    policy, line = random_policy(game, 0.4)[0], game_named("go5").parse_position("B2 A2 B4 A1")
    states = np.tile(line.state, (count, 1))
    states.view(STATE)["max_plies"] = len(line.moves) + 1
    policy(states, np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64))
    points = states.view(STATE)["last"][:, 0, 0]
    drawn = np.bincount(points - points // 6 - 6, minlength=25) / count
    for move in game.legal_moves(line.state)[:-1]:
        chance = np.exp(loss_of(policy, line.moves) - loss_of(policy, [*line.moves, move]))
        assert drawn[move] == pytest.approx(chance, abs=0.01)


def test_rollouts_end_with_every_point_owned_and_give_the_movers_outcome():
    game = game_named("go9")
    states = np.array([game.parse_position(text).state for text in ["", "E5"] * 20])
    outcomes = random_policy(game)[0](states, np.arange(40, dtype=np.uint64) * 977)
    finished = [state for state in states if state.view(STATE)["passes"] == 2]
    assert len(finished) > 20
    assert all(game.territory(state)[0].all() for state in finished)
    assert outcomes.tolist() == [np.sign(game.territory(s)[1]) * (-1) ** row for row, s in enumerate(states)]
