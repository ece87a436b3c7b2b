"""What the agents share that act for a fixed number of steps, learn from those once, and keep a state value."""

from abc import abstractmethod
from collections.abc import Iterator

import keras
import numpy as np

from ..core.errors import UserError
from ..core.hardware import available_memory
from ..core.records import STATE, Arrays, Fraction, NonNegative, Size, Step
from ..core.schedules import Position
from ..networks import heads
from ..networks.encoders import Tensor, running_scale
from ..networks.memory import GOES_ON
from . import losses
from .actions import action_layout
from .base import Agent, AgentSettings, Context, with_rate
from .compiled import Tensors
from .policies import StochasticPolicy, run_network
from .rollout import StepRollout


class OnPolicySettings(AgentSettings, frozen=True):
    rollout_steps: Size = 128
    gae_lambda: Fraction = 0.95
    entropy_bonus: NonNegative = 0.0


def standardized(values: np.ndarray) -> np.ndarray:
    centred = values - values.sum() / len(values)
    return centred / (np.sqrt(centred @ centred / len(values)) + np.float32(1e-8))


class OnPolicy(Agent):
    """A rollout's steps have the observation, the policy's parameters, `action`, `advantage` and `return`."""

    settings: OnPolicySettings
    policy: StochasticPolicy

    def __init__(self, context: Context, settings: OnPolicySettings) -> None:
        super().__init__(context, settings)
        self._refuse_if_too_large()
        # None where the policy's network has a head for the value.
        self.baseline: keras.Model | None = None
        if "value" not in self.policy.network.output:
            self.baseline = self.track(context.networks.build(heads.value))
        self.return_scale = self.track(running_scale(memory=1000))
        self.rollout = StepRollout(settings.rollout_steps, settings.discount, settings.gae_lambda)
        self.act = self.compiler.compile(self._act)
        self._action_type = action_layout(context.task)[1]
        self._chosen: Arrays = {}
        self._recalled: Arrays = {}
        if self.policy.state_size:
            self._recall(
                np.zeros((context.num_envs, self.policy.state_size), np.float32), np.ones(context.num_envs, bool)
            )

    @abstractmethod
    def update(self, steps: Arrays, rate: float) -> dict[str, float]: ...

    def explore(self, observation: Arrays, position: Position) -> np.ndarray:
        inputs = observation | self._recalled
        self._chosen = inputs | self.act(inputs)
        return self.policy.sample(self._chosen, self.context.rng)

    def learn(self, position: Position) -> dict[str, float]:
        if self.rollout.steps_left:
            return {}
        rate = self.context.optimizer.rate_at(position.fraction)
        return self.update(self.rollout.drain(), rate) | {"schedule/learning_rate": rate}

    def as_stored(self, action: np.ndarray) -> np.ndarray:
        return action.astype(self._action_type)

    def _keep(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        super()._keep(action, step, terminal)
        after = self._chosen.pop("next_state", None)
        # Neither a time limit nor the end of the rollout is the end of the return.
        cut = ~terminal if self.rollout.steps_left == 1 else step.truncated & ~terminal
        tail = np.zeros(len(cut), np.float32)
        if cut.any():
            recalled = {} if after is None else {STATE: after, GOES_ON: np.ones(len(cut), np.float32)}
            tail[cut] = self.act(step.successor | recalled)["value"][cut]
        outcome = {"action": self.as_stored(action), "reward": step.reward}
        self.rollout.add(self._chosen | outcome | {"stop": cut | terminal, "tail": tail})
        if after is not None:
            self._recall(after, step.ended)

    def _recall(self, state: np.ndarray, ended: np.ndarray) -> None:
        self._recalled = {STATE: state, GOES_ON: (~ended).astype(np.float32)}

    def _act(self, inputs: Tensors) -> Tensors:
        outputs = self._run(inputs, training=False)
        chosen = {name: outputs[name] for name in self.policy.parameters}
        chosen["value"] = self.return_scale.undo(outputs["value"])
        return chosen | ({"next_state": outputs[STATE]} if STATE in outputs else {})

    def _run(self, inputs: Tensors, training: bool) -> Tensors:
        """The policy's outputs, and the standardised `value`."""
        outputs = self.policy.run(inputs, training)
        return outputs if self.baseline is None else outputs | {"value": run_network(self.baseline, inputs, training)}

    def _value_loss(self, value: Tensor, returns: Tensor) -> Tensor:
        return keras.ops.mean(losses.half_square(self.return_scale(returns) - value))

    def _epochs(self, steps: Arrays, epochs: int, batch_size: int, rate: float) -> Iterator[Arrays]:
        """For each epoch, the steps shuffled into a stack of batches. A memory's stretches stay whole."""
        stretch = self.settings.rollout_steps if self.policy.state_size else 1
        stretches = len(steps["return"]) // stretch
        batches = max(1, stretches // max(1, batch_size // stretch))
        for _ in range(epochs):
            drawn = self.context.rng.permutation(stretches)[: stretches - stretches % batches].reshape(batches, -1)
            rows = (drawn[..., None] * stretch + np.arange(stretch)).reshape(batches, -1)
            shuffled = {name: a.take(drawn * stretch if name == STATE else rows, axis=0) for name, a in steps.items()}
            yield with_rate(shuffled, rate)

    def _refuse_if_too_large(self) -> None:
        step_bytes = sum(np.dtype((part.working_dtype, part.shape)).itemsize for part in self.context.task.parts)
        # The rollout, a shuffled copy, and the copy that a compiled function works on.
        needed = 3 * step_bytes * self.context.num_envs * self.settings.rollout_steps
        if needed > available_memory():
            raise UserError(
                f"A rollout needs {needed / 1e9:.1f} GB, and {available_memory() / 1e9:.1f} GB of memory is free. "
                "Lower agent.rollout_steps or num_envs."
            )
