"""The policy-gradient and continuous-control agents beside Stable-Baselines3 and sb3-contrib.

speed    Steps a second while acting and learning, both with RL Zoo's settings. Each side gets the better of one
         thread and all cores.
race     Training time to a score: miai's default preset against RL Zoo's settings. Evaluations are not timed.
workers  A3C's steps a second with one worker held to one core, and with two on two.
"""

import argparse
import json
import statistics
import sys
import time

import psutil
from common import HERE, peer_python, run_json, training_rate
from peers.referee import Referee

from miai.core.hardware import core_count
from miai.core.quiet import import_quietly

TANH = {"network": {"hidden": [64, 64], "activation": "tanh", "standardize": False}, "optimizer.clip_norm": 0.5}
ONE_BY_ONE = {"batch_size": 256, "update_every": 1, "updates": 1, "n_steps": 1, "learning_starts": 10}
RELU = {"num_envs": 1, "network": {"hidden": [400, 300], "layer_norm": False, "standardize": False}}
TD3 = {"twin": True, "policy_delay": 2, "target_noise": 0.2, "update_every": 2, "updates": 2}
# The peer's algorithm: ours, the environment, the agent's settings, and the others.
SPEED = {
    "a2c": ("a2c", "CartPole-v1", {"rollout_steps": 5}, TANH | {"num_envs": 8, "optimizer.name": "rmsprop"}),
    "ppo": ("ppo", "CartPole-v1", {"rollout_steps": 32, "batch_size": 256, "epochs": 20}, TANH | {"num_envs": 8}),
    "trpo": (
        "trpo",
        "CartPole-v1",
        {"rollout_steps": 512, "batch_size": 512, "epochs": 20, "cg_steps": 15, "cg_damping": 1e-3, "fisher_stride": 1},
        TANH | {"num_envs": 2, "agent.max_kl": 0.01},
    ),
    "ddpg": ("ddpg", "Pendulum-v1", ONE_BY_ONE, RELU),
    "td3": ("ddpg", "Pendulum-v1", ONE_BY_ONE | TD3, RELU),
    "sac": ("sac", "Pendulum-v1", ONE_BY_ONE, RELU | {"network.hidden": [256, 256]}),
}
TASKS = {"cartpole": "CartPole-v1", "pendulum": "Pendulum-v1", "inverted": "InvertedPendulum-v5"}
RACES = [f"{algorithm}-cartpole" for algorithm in ("a2c", "ppo", "trpo")]
RACES += [f"{algorithm}-pendulum" for algorithm in ("ppo", "trpo", "ddpg", "td3", "sac")]
RACES += ["trpo-inverted", "ddpg-inverted"]


def peer(*arguments):
    return run_json([peer_python("stable-baselines3"), HERE / "peers" / "stable_baselines3_zoo.py", *arguments])


def in_fresh_process(function, *arguments):
    return run_json([sys.executable, __file__, "call", json.dumps([function.__name__, *arguments])])


def our_speed(algorithm, env, settings, seconds, cores=None):
    if cores:
        psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[:cores])
    return {"rate": training_rate(algorithm, env, settings, seconds)}


def our_race(name, env, seed):
    import numpy as np

    from miai.agents.base import Context
    from miai.agents.placement import place
    from miai.core.schedules import Budget, Position
    from miai.core.seeds import Purpose, seeds_for
    from miai.environments.sources import find_source
    from miai.networks.torsos import NetworkBuilder
    from miai.pipelines.algorithms import find_algorithm
    from miai.pipelines.config import build_config
    from miai.pipelines.loops.clock import Clock
    from miai.pipelines.loops.interact import interact

    algorithm, source = find_algorithm("ddpg" if name == "td3" else name), find_source(env, workers=0)
    config = build_config(algorithm.agent_type(), algorithm.preset("td3" if name == "td3" else "flat"))
    xla = place(config.hardware, source.task, config.network, 0).xla
    import_quietly("keras").utils.set_random_seed(seed)
    referee, networks = Referee(env), NetworkBuilder(source.task, config.network)
    context = Context(source.task, networks, config.optimizer, config.num_envs, xla, np.random.default_rng(seed))
    agent, clock = (
        algorithm.agent_type()(context, config.agent),
        Clock(Budget(config.steps), Position(), time.monotonic()),
    )

    def act(observations):
        return agent.decide({"observation": observations})["action"]

    seeds = seeds_for(Purpose.TRAINING, seed, config.num_envs)
    for outcome in interact(agent, source.open(config.num_envs), seeds, clock):
        if clock.spent or (outcome.metrics and referee.is_over(clock.position.steps, act)):
            break
    return referee.result


def speed(case, options):
    algorithm, env, agent, others = SPEED[case]
    settings, threads = others | {"agent": agent}, sorted({1, core_count()})
    theirs = max(peer("speed", case, env, count, options.seconds)["rate"] for count in threads)
    ours = max(
        in_fresh_process(our_speed, algorithm, env, settings | {"hardware.threads": count}, options.seconds)["rate"]
        for count in threads
    )
    print(f"{case}: the peer {theirs:,.0f}/s, miai {ours:,.0f}/s, {ours / theirs:.2f}×", flush=True)


def race(case, options):
    name, task = case.split("-")
    # Only the peer's wide networks gain from more threads.
    threads = core_count() if name in ("ddpg", "td3", "sac") else 1
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    theirs = [peer("race", name, TASKS[task], threads, seed) for seed in seeds]
    ours = [in_fresh_process(our_race, name, TASKS[task], seed) for seed in seeds]
    for side, results in (("the peer", theirs), ("miai", ours)):
        runs = (
            f"{r['steps']:,} steps in {r['seconds']:.1f} s" + ("" if r["reached"] else " (not reached)")
            for r in results
        )
        print(f"{case}, {side}: {'; '.join(runs)}")
    for measure in ("seconds", "after_first_update"):
        slow, fast = (statistics.median(result[measure] for result in results) for results in (theirs, ours))
        print(f"{case}, median {measure}: the peer {slow:.1f}, miai {fast:.1f}, {slow / fast:.1f}×", flush=True)


def workers(env, options):
    one, two = (
        in_fresh_process(our_speed, "a3c", env, {"agent.workers": count}, options.seconds, count)["rate"]
        for count in (1, 2)
    )
    print(f"{env}: one worker {one:,.0f}/s, two {two:,.0f}/s, {two / one:.2f}×", flush=True)


if __name__ == "__main__" and sys.argv[1:2] == ["call"]:
    function, *arguments = json.loads(sys.argv[2])
    print(json.dumps(globals()[function](*arguments)))
elif __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = parser.add_subparsers(required=True)
    for mode, cases in ((speed, SPEED), (race, RACES), (workers, None)):
        command = modes.add_parser(mode.__name__)
        command.set_defaults(mode=mode)
        command.add_argument("cases", nargs="+", choices=cases)
        if mode is race:
            command.add_argument("--first-seed", type=int, default=104)
            command.add_argument("--seeds", type=int, default=3)
        else:
            command.add_argument("--seconds", type=int, default=8)
    options = parser.parse_args()
    for case in options.cases:
        options.mode(case, options)
