"""Worker processes, and a batch of environments in one. Run as a module, this file is the worker.

The worker is a fresh interpreter: a fork would inherit TensorFlow's locks, and multiprocessing's spawn
would run the user's script again.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from ..core.errors import MiaiError, UserError, WorkerDied
from ..core.quick_imports import collect_seldom
from ..core.records import Arrays, Step
from ..core.user_module import load_module
from .batch import EnvironmentBatch


class Worker:
    """The object that `build` makes, in a process that first loads the user's `module`. It needs a `close`."""

    def __init__(self, build: Callable[[], Any], module: str | None, mend: str) -> None:
        try:
            builder = cloudpickle.dumps(build)
        except (TypeError, pickle.PicklingError) as error:
            raise UserError(f"Your function cannot be sent to a worker process ({error}). {mend}") from error
        # -P keeps the working folder from hiding installed modules.
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._write((sys.path, module, builder))

    def call(self, method: str, argument: Any) -> None:
        """Starts the method, whose result `result` waits for."""
        self._write((method, argument))

    def result(self) -> Any:
        assert self._process.stdout is not None
        try:
            reply = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise WorkerDied(f"A worker process died with exit code {self._process.wait()}.") from None
        if isinstance(reply, MiaiError):
            raise reply
        return reply

    def close(self) -> None:
        try:
            # Closing its input tells the worker to close its environments and leave.
            self._process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _write(self, message: Any) -> None:
        assert self._process.stdin is not None
        # A dead worker is reported by the read that follows, with its last words.
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()


class ProcessBatch(Worker, EnvironmentBatch):
    def __init__(self, open_batch: Callable[[], EnvironmentBatch], size: int, module: str | None) -> None:
        super().__init__(open_batch, module, "Set env_workers=0 to step the environment in this one.")
        self.size = size

    def reset(self, seeds: Sequence[int]) -> Arrays:
        self.call("reset", seeds)
        return self.result()

    def send(self, actions: np.ndarray) -> None:
        self.call("step", actions)

    def receive(self) -> Step:
        return self.result()


def _serve() -> None:
    collect_seldom()
    # The parent handles signals, and needs the step in flight before it checkpoints.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What an environment prints must not mix with the replies.

    def reply(message: Any) -> None:
        pickle.dump(message, replies)
        replies.flush()

    try:
        sys.path, module, builder = pickle.load(sys.stdin.buffer)
        if module is not None:
            load_module(module)
        with contextlib.closing(pickle.loads(builder)()) as served:
            while True:
                method, argument = pickle.load(sys.stdin.buffer)
                reply(getattr(served, method)(argument))
    except (EOFError, BrokenPipeError):
        pass
    except MiaiError as error:
        reply(error)
    except Exception:
        reply(MiaiError(f"The environment failed in its worker process:\n{traceback.format_exc()}"))


if __name__ == "__main__":
    _serve()
