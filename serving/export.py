"""A policy as a SavedModel that needs no miai code."""

from pathlib import Path
from typing import Any

from ..agents.policies import Policy
from ..core.quiet import import_quietly
from ..core.records import MASK, BoxActions, Task

tf = import_quietly("tensorflow")


def export_policy(policy: Policy, task: Task, folder: Path) -> list[str]:
    """Returns the signatures' names. The policy must be built in float32; TF Serving cannot run XLA's graphs."""

    def serve(**given: Any) -> dict[str, Any]:
        inputs = given | {part.name: tf.cast(given[part.name], part.working_dtype) for part in task.parts}
        outputs = policy(inputs)
        if isinstance(task.actions, BoxActions):
            # Clipped again, because a float64 bound is rounded in float32.
            low, high = (bound.astype(task.actions.dtype) for bound in task.actions.bounds())
            action = tf.maximum(tf.minimum(tf.cast(outputs["action"], task.actions.dtype), high), low)
        else:
            action = tf.cast(outputs["action"], tf.int64)
        return outputs | {"action": action}

    function = tf.function(serve, autograph=False)
    specs = {part.name: tf.TensorSpec((None, *part.shape), part.dtype, part.name) for part in task.parts}
    signatures = {"serving_default": function.get_concrete_function(**specs)}
    if not isinstance(task.actions, BoxActions):
        specs[MASK] = tf.TensorSpec((None, task.action_count), tf.bool, MASK)
        signatures["masked"] = function.get_concrete_function(**specs)
    root = tf.Module()
    root.weights = [weight.value for weight in policy.network.weights]
    root.state = [variable.value for variable in policy.network.variables]
    try:
        tf.saved_model.save(root, str(folder), signatures)
    except tf.errors.OpError as error:  # How TensorFlow reports a full disk.
        raise OSError(error.message) from error
    return list(signatures)
