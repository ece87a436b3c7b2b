"""Workers on Ray: how self-play scales with them, and what each costs the learner."""

import argparse
import statistics
import time
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import psutil

from miai.agents.alphazero import AlphaZero
from miai.agents.placement import place, place_tower
from miai.agents.window import Window
from miai.core.hardware import limit_threads
from miai.core.schedules import Budget, Position
from miai.core.threads import Halt
from miai.environments.games.catalog import find_game
from miai.environments.sources import find_source
from miai.networks.tower import build_tower
from miai.pipelines.algorithms import find_algorithm
from miai.pipelines.jobs.environment_trainer import build_agent, build_for_worker
from miai.pipelines.loops.clock import Clock
from miai.pipelines.loops.self_play import in_threads, self_play
from miai.pipelines.overrides import merge
from miai.pipelines.scaling.acting import Recipe
from miai.pipelines.scaling.actors import Actor, feed
from miai.pipelines.scaling.host import Site
from miai.pipelines.scaling.relay import Order
from miai.pipelines.scaling.self_players import SelfPlayer, in_crew
from miai.pipelines.scaling.workers import Workers
from miai.search.self_play import SelfPlay

NEVER = 10**12
GAME, ATARI = "go9", "PongNoFrameskip-v4"
HERE = Site(0, None, None)


def configured(name, preset, settings):
    algorithm = find_algorithm(name)
    return algorithm.job_type().configure(algorithm, merge(algorithm.preset(preset), settings))


def new_clock(steps=NEVER):
    return Clock(Budget(steps), Position(), time.monotonic())


def seeds(count):
    return list(range(count))


def game_learner(learning_starts):
    game, config = find_game(GAME), configured("alphazero", "go", {"agent.learning_starts": learning_starts})
    placement = place_tower(config.hardware, 1)
    network, actor = (build_tower(game, config.network, None, placement.bfloat16) for _ in range(2))
    window = Window(game, config.agent.window, True, np.random.default_rng(0))
    return game, config, AlphaZero(network, actor, window, config.agent, config.optimizer, placement.xla)


def time_workers(options):
    """The three take turns, so that the machine's changes of speed fall on all alike."""
    game, config, agent = game_learner(NEVER)
    threads = [SelfPlay(game, agent.oracle, config.search, np.random.default_rng(seed)) for seed in range(2)]
    moves = config.search.round_moves * threads[0].size
    build = partial(SelfPlayer, GAME, config, None, seeds)

    def rate(players, count, rounds):
        clock = new_clock(count * rounds * moves)
        next(None for _ in self_play(agent, players(clock), clock, bool) if clock.spent)
        return clock.position.steps / clock.position.seconds

    with Workers(3, "local").cluster(), ExitStack() as stack:
        one, two = (stack.enter_context(Workers(count, "local").crew(build, uses_keras=True)) for count in (1, 2))
        cases = {
            "one worker on Ray": (partial(in_crew, agent, one, moves), 1),
            "two workers on Ray": (partial(in_crew, agent, two, moves), 2),
            "two threads": (partial(in_threads, agent, threads, config.search.round_moves), 2),
        }
        while one.started + two.started < 3:
            one.collect(), two.collect()
        for case in cases.values():
            rate(*case, 1)
        turns, began = [], time.monotonic()
        while not turns or (time.monotonic() - began) * (1 + 1 / len(turns)) < options.seconds:
            turns.append([rate(*case, options.rounds) for case in cases.values()])
            print("; ".join(f"{name}: {each:,.0f} moves/s" for name, each in zip(cases, turns[-1], strict=True)))
    alone, both, without = (statistics.harmonic_mean(rates) for rates in zip(*turns, strict=True))
    print(f"Over {len(turns)} turns: {alone:,.0f}, {both:,.0f} and {without:,.0f} moves/s.")
    print(f"Two workers give {both / alone:.2f}× one, and {both / without:.0%} of the rate without Ray.")


def synthetic_worker(answers, seconds):
    """Gives a real worker's answers over again, one every so many seconds. Local, so that it travels whole."""

    class Synthetic:
        def __init__(self, site):
            self.given, self.due = 0, 0.0

        def work(self, order, weights):
            time.sleep(max(0, self.due - time.monotonic()))
            self.given, self.due = self.given + 1, max(self.due + seconds, time.monotonic())
            return answers[self.given % len(answers)]

    return Synthetic


def record(worker, order_steps, weights, skipped, kept):
    """A real worker's answers, and the processor time of each."""
    order = Order(Position(NEVER, 0, 1), order_steps, 0)
    for _ in range(skipped):
        worker.work(order, weights)
    began = time.process_time()
    answers = [worker.work(order, weights) for _ in range(kept)]
    return answers, (time.process_time() - began) / kept


def self_play_case():
    _, config, agent = game_learner(NEVER)
    moves = config.search.round_moves * (config.search.batch + config.search.batch // 4)
    worker, weights = SelfPlayer(GAME, config, None, seeds, HERE), agent.actor.get_weights()
    # Games that began together end together, so the answers span a whole game.
    answers, seconds = record(worker, moves, (weights, -np.inf), 10, 14)
    learner = game_learner(1)[2]
    rows = [each for share in answers for each in share.rows]
    learner.store([], [{name: column[:256] for name, column in rows[0].items()}])
    learner.learn(0, Halt())
    learner.store([], rows)
    began = time.process_time()
    learner.learn(0, Halt())
    updates = (time.process_time() - began) / len(answers)
    steps = statistics.fmean(share.moves for share in answers)

    def loop(crew, clock):
        return self_play(agent, in_crew(agent, crew, moves, clock), clock, bool)

    return answers, steps, seconds, updates, loop


def atari_case():
    source, agent_type = find_source(ATARI), find_algorithm("dqn").agent_type()
    paused, config = (configured("dqn", "atari", {"agent.learning_starts": starts}) for starts in (NEVER, 0))
    placement = place(config.hardware, source.task, config.network, 0)
    agent, learner = (
        build_agent(agent_type, each, source.task, None, placement, np.random.default_rng(0))
        for each in (paused, config)
    )
    recipe = Recipe(partial(build_for_worker, agent_type, config, source.task, None), source, config.num_envs, seeds)
    with closing(Actor(recipe, HERE)) as worker:
        answers, seconds = record(worker, config.order_steps, agent.policy.network.get_weights(), 1, 3)
    learner.replay.extend(answers[0].product)
    clock = new_clock()
    learner.learn(clock.tick(config.num_envs))
    began = time.process_time()
    for _ in range(config.order_steps):
        learner.learn(clock.tick(config.num_envs))
    loop = lambda crew, clock: feed(agent, crew, config.order_steps, clock)  # noqa: E731
    return answers, answers[0].steps, seconds, time.process_time() - began, loop


def node_seconds():
    """The processor time of the learner, and of Ray's services beside it."""
    services = [each for each in psutil.Process().children() if each.name() in ("raylet", "gcs_server")]
    return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in services)


def time_learner(options):
    """With updates paused. What those cost is measured apart, on the same answers."""
    with Workers(2, "local").cluster():
        for name, case in ((GAME, self_play_case), (ATARI, atari_case)):
            answers, steps, seconds, updates, loop = case()
            print(f"{name}: a worker takes {steps / seconds:,.0f} steps/s, in orders of {steps:,.0f}.")
            print(f"  Their updates take {updates / seconds:.0%} of a core.")
            for times in (10, 100):
                with Workers(2, "local").crew(synthetic_worker(answers, 2 * seconds / times)) as crew:
                    outcomes = loop(crew, clock := new_clock())
                    next(None for _ in outcomes if crew.started == 2 and clock.position.steps > 60 * steps)
                    start, spent = clock.tick(), node_seconds()
                    next(None for _ in outcomes if clock.position.seconds > start.seconds + options.seconds)
                    orders, spent = (clock.position.steps - start.steps) / steps, node_seconds() - spent
                    reached = orders * seconds / (clock.position.seconds - start.seconds)
                print(
                    f"  At {times}×, {reached:.1f}× arrived. An order costs the learner {1e3 * spent / orders:.1f} ms, "
                    f"so a worker {spent / orders / seconds:.2%} of a core.",
                    flush=True,
                )


if __name__ == "__main__":
    limit_threads(1)
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(required=True)
    workers = modes.add_parser("workers", help="one and two self-play workers on Ray, and two threads without it")
    workers.add_argument("--seconds", type=float, default=110, help="for all the turns")
    workers.add_argument("--rounds", type=int, default=10, help="in a turn")
    workers.set_defaults(mode=time_workers)
    learner = modes.add_parser("learner", help="synthetic workers at 10× and 100× a real one's rate")
    learner.add_argument("--seconds", type=float, default=5, help="for each rate")
    learner.set_defaults(mode=time_learner)
    chosen = parser.parse_args()
    chosen.mode(chosen)
