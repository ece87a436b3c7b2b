"""A tiny run of each training loop, and a watch on where it is. As a script, it serves processes to kill."""

import json
import os
import sys
import time
import traceback
from pathlib import Path

import tasks  # noqa: F401  Registers the tests' environments.
from helpers import validate_here
from tiny_runs import tiny_run

import miai
from miai.core.hardware import limit_threads
from miai.core.quiet import set_framework_defaults

# Noise's rewards ignore the action, so any two models tie there, and each run is pushed.
LOOPS = {
    "dqn": ("Noise-v0", {"agent": {"prioritized": True, "replay_size": 64}}, 160),
    "bc": ("Noise-v0", {}, 320),
    "alphago": ("go5", {}, None),
    "alphazero": ("go5", {"agent.window": 128}, 480),
}
PHASES = ["set-up", "training", "checkpoint", "export", "evaluation", "push", "end"]


def arguments_for(algorithm):
    env, settings, steps = LOOPS[algorithm]
    arguments = tiny_run(algorithm, env, settings | {"checkpoint_seconds": 1e-6, "hardware.xla": False})
    return arguments | {"steps": steps, "progress_bar": False}


def go_on(arguments, run, **options):
    """What a user does after a stop: `resume`, or `train` again if that had not begun."""
    if Path(run, "run.json").exists():
        return miai.resume(run, progress_bar=False, **options)
    return miai.train(**arguments, out=run, **options)


def watch(patch, tell):
    """Has every step checkpointed, and `tell` called with each phase that begins, and each checkpoint's steps."""
    from miai.pipelines import exporter, runner, trainer
    from miai.pipelines.checkpoints import Checkpoints
    from miai.pipelines.runs import Run

    def wrap(owner, name, phase, after=lambda *_: None):
        function = getattr(owner, name)

        def wrapped(*arguments):
            if phase:
                tell(phase=phase)
            result = function(*arguments)
            after(result, *arguments)
            return result

        patch(owner, name, wrapped)

    def saved(_, checkpoints, state, *rest):
        tell(saved=state.position.steps, folder=str(checkpoints._folder))
        tell(phase="training")

    def loaded(found, checkpoints, _):
        steps = found[0].position.steps if found else 0
        tell(loaded=steps, folder=str(checkpoints._folder), skipped=checkpoints.skipped)

    patch(trainer, "LONGEST_CHECKPOINT_GAP", 0.0)
    wrap(Run, "beginning", "set-up")
    wrap(trainer.Trainer, "run", "training")
    wrap(Checkpoints, "save", "checkpoint", saved)
    wrap(Checkpoints, "load", None, loaded)
    wrap(exporter, "export", "export")
    wrap(runner, "validating", "evaluation")
    wrap(runner, "push", "push", lambda *_: tell(phase="end"))


def tell(**news):
    os.write(NEWS, json.dumps(news | {"time": time.monotonic()}).encode() + b"\n")


def serve():
    """Forks a run for each line of input. That is safe, as TensorFlow starts its threads at its first operation."""
    set_framework_defaults()
    from miai.pipelines import runner
    from miai.pipelines.algorithms import find_algorithm
    from miai.pipelines.jobs.game_job import BoardJob

    for algorithm in LOOPS:
        find_algorithm(algorithm).job_type()
    miai.match("go5", "rollouts:2", "random", games=2)  # Loads the kernels.
    watch(setattr, tell)
    # The match against the served version is played, but no komi makes its result sure, and each run must be pushed.
    compare = BoardJob.compare
    BoardJob.compare = lambda *arguments: (True, compare(*arguments)[1])
    for line in sys.stdin:
        order = json.loads(line)
        if not (child := os.fork()):
            try:
                tell(pid=os.getpid())
                limit_threads(1)
                os.chdir(order["folder"])
                # The validator's process takes a second to start, so one loop has it.
                if order["arguments"]["algorithm"] != "dqn":
                    runner.validating = lambda artifacts: tell(phase="evaluation") or validate_here(artifacts)
                tell(pushed=go_on(order["arguments"], order["run"]).pushed)
            except BaseException:
                tell(error=traceback.format_exc())
            finally:
                os._exit(0)
        tell(exit_code=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    NEWS = os.dup(1)
    os.dup2(2, 1)
    serve()
