"""A policy that TF-Agents' PolicySaver wrote, played through its `action` signature. That needs no TF-Agents."""

import math
import re
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.records import MASK, Arrays, BoxActions, DiscreteActions, Task, concatenate, take
from ..environments.spaces import input_name
from ..environments.time_steps import FIRST, STEP_TYPE
from .cards import CARD
from .signatures import Runner

SIGNATURE = "action"


def is_tf_agents_policy(path: Path) -> bool:
    """Those that miai exports have a card, and its own signatures too."""
    return (path / "policy_specs.pbtxt").is_file() and not (path / CARD).exists()


class SavedPolicy:
    """It keeps a recurrent policy's state, so each row must stay the same environment's from call to call."""

    def __init__(self, runner: Runner, task: Task) -> None:
        if SIGNATURE not in runner.signatures:
            raise UserError(f"The policy has no signature {SIGNATURE!r}, only {list(runner.signatures)}.")
        self._runner, self._signature, self._actions = runner, runner.signatures[SIGNATURE], task.actions
        inputs, outputs = self._signature
        # The signature names an argument by its path in (time_step, state), and a result by its path in a PolicyStep.
        self._states = {name: "state" + name[1:] for name in inputs if name.partition("/")[0] == "1"}
        shapes = {part.name: part.shape for part in task.parts} | dict.fromkeys((STEP_TYPE, "reward", "discount"), ())
        shapes |= {MASK: (task.action_count,)} if task.masked else {}
        self._sources = {name: _source_of(name) for name in inputs if name not in self._states}
        self._parts = sorted((name for name in outputs if name.partition("/")[0] == "action"), key=_place)
        self._shape = task.action_shape
        size = sum(math.prod((outputs[name].shape or ())[1:]) for name in self._parts)
        if (
            any((inputs[name].shape or ())[1:] != shapes.get(source) for name, source in self._sources.items())
            or size != math.prod(self._shape)
            or (outputs[self._parts[0]].dtype.kind == "f") != isinstance(task.actions, BoxActions)
        ):
            takes = ", ".join(f"{name} {list(spec.shape or ())}" for name, spec in inputs.items())
            gives = ", ".join(f"{name} {outputs[name].dtype}{list(outputs[name].shape or ())}" for name in self._parts)
            raise UserError(f"The spaces differ. The policy has: {takes} -> {gives}. The environment has: {task}.")
        # PolicySaver may have fixed the size of a batch.
        self._rows = (next(iter(inputs.values())).shape or (-1,))[0]
        self._state: Arrays = {}

    def predict(self, batch: Arrays) -> Arrays:
        first = batch[STEP_TYPE] == FIRST
        given = {name: batch[source] for name, source in self._sources.items()}
        for name in self._states:
            spec = self._signature.inputs[name]
            blank = np.zeros((len(first), *(spec.shape or ())[1:]), spec.dtype)
            given[name] = blank if first.all() else np.where(first, blank.T, self._state[name].T).T
        outputs = self._run(given, len(first))
        self._state = {name: outputs[result] for name, result in self._states.items()}
        action = np.concatenate([outputs[name].reshape(len(first), -1) for name in self._parts], axis=1)
        if isinstance(self._actions, DiscreteActions) and action.max() >= self._actions.start + self._actions.count:
            raise UserError(f"The spaces differ: the policy chose {action.max()}, which the environment does not take.")
        return {"action": action.reshape(-1, *self._shape)}

    def _run(self, given: Arrays, count: int) -> Arrays:
        size = count if self._rows < 0 else self._rows
        pieces = [take(given, np.arange(start, start + size) % count) for start in range(0, count, size)]
        return take(concatenate([self._runner.run(SIGNATURE, self._signature.fit(p)) for p in pieces]), slice(count))


def _source_of(name: str) -> str:
    """miai's name for an input, such as observation_goal for 0/observation/goal."""
    path = re.sub(r"^observation/(?=observation(/|$)|action_mask$)", "", name.removeprefix("0/"))
    return input_name(path)


def _place(name: str) -> list[str]:
    """Sorts paths as a nest of dicts and tuples is flattened."""
    return [key.zfill(9) if key.isdecimal() else key for key in name.split("/")]
