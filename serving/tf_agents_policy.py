"""A policy that TF-Agents' PolicySaver wrote, played through its `action` signature. That needs no TF-Agents."""

import math
import re
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.records import MASK, STATE, Arrays, BoxActions, DiscreteActions, Task, concatenate, take
from ..environments.spaces import input_name
from ..environments.time_steps import STEP_TYPE
from .cards import CARD
from .signatures import Runner

SIGNATURE = "action"


def is_tf_agents_policy(path: Path) -> bool:
    """Those that miai exports have a card, and its own signatures too."""
    return (path / "policy_specs.pbtxt").is_file() and not (path / CARD).exists()


class SavedPolicy:
    """Its STATE has one record a row, with a field for each part of a recurrent policy's state."""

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
        self._state_type = np.dtype([(n, inputs[n].dtype, (inputs[n].shape or ())[1:]) for n in self._states])

    def predict(self, batch: Arrays) -> Arrays:
        count = len(batch[STEP_TYPE])
        state = batch[STATE].copy() if STATE in batch else np.zeros(count, self._state_type)
        given = {name: batch[source] for name, source in self._sources.items()}
        outputs = self._run(given | {name: state[name] for name in self._states}, count)
        for name, result in self._states.items():
            state[name] = outputs[result]
        action = np.concatenate([outputs[name].reshape(count, -1) for name in self._parts], axis=1)
        if isinstance(self._actions, DiscreteActions) and action.max() >= self._actions.start + self._actions.count:
            raise UserError(f"The spaces differ: the policy chose {action.max()}, which the environment does not take.")
        return {"action": action.reshape(-1, *self._shape)} | ({STATE: state} if self._states else {})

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
