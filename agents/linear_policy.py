"""The policy of a method that is linear in fixed features."""

from keras import ops

from ..core.records import MASK, DiscreteActions, Task
from . import losses
from .compiled import Tensors
from .features import Features, linear_network
from .policies import Policy, run_network


class LinearPolicy(Policy):
    """With `predicts`, one more output is the state's value, and the others say how often each action is taken."""

    def __init__(self, task: Task, features: Features, predicts: bool = False) -> None:
        assert isinstance(task.actions, DiscreteActions)
        self.features, self._actions, self._predicts = features, task.actions, predicts
        self.network = linear_network(task, features, task.action_count + predicts)

    def __call__(self, inputs: Tensors) -> Tensors:
        outputs = run_network(self.network, inputs)
        scores = losses.masked(outputs[:, : self._actions.count], inputs.get(MASK))
        action = {"action": ops.argmax(scores, axis=1) + self._actions.start}
        if self._predicts:
            return action | {"value": outputs[:, -1]}
        return action | {"q_values": outputs, "value": ops.max(scores, axis=1)}
