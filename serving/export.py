"""A policy as a SavedModel that needs no miai code."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ..agents.actions import action_layout
from ..agents.policies import LearnedReward, Policy, SamplingPolicy
from ..agents.replay import NEXT
from ..core.quiet import import_quietly
from ..core.records import ACTION, LEGAL, MASK, STATE, TERMINATED, BoxActions, DiscreteActions, Task, with_prefix
from .saving import Traceable, save_model
from .signatures import DEFAULT, REWARD, signature_name

tf = import_quietly("tensorflow")

# TF Serving's JSON has neither of these types.
WIDER = {"float16": "float32", "uint16": "int32"}


class FreshNoise:
    """Seeds of 0 let each process that loads the model draw its own numbers, whatever seeded the training."""

    def normal(self, like: Any) -> Any:
        return tf.raw_ops.RandomStandardNormal(shape=tf.shape(like), dtype=tf.float32, seed=0, seed2=0)

    def gumbel(self, like: Any) -> Any:
        uniform = tf.raw_ops.RandomUniform(shape=tf.shape(like), dtype=tf.float32, seed=0, seed2=0)
        return -tf.math.log(-tf.math.log(tf.maximum(uniform, 1e-30)))


def export_policy(policy: Policy, task: Task, folder: Path) -> list[str]:
    """Returns the signatures' names. The policy must be built in float32; TF Serving cannot run XLA's graphs."""

    def serve(sample: bool, given: Mapping[str, Any]) -> dict[str, Any]:
        inputs = {**given} | {part.name: tf.cast(given[part.name], part.working_dtype) for part in task.parts}
        outputs = policy(inputs)
        action = outputs["action"]
        if sample and isinstance(policy, SamplingPolicy):
            action = policy.draw(outputs, FreshNoise())
        if isinstance(task.actions, BoxActions):
            # Clipped again, because a float64 bound is rounded in float32.
            low, high = (bound.astype(task.actions.dtype) for bound in task.actions.bounds())
            action = tf.maximum(tf.minimum(tf.cast(action, task.actions.dtype), high), low)
        return outputs | {"action": tf.cast(action, _served_action_type(task))}

    rows = {part.name: (part.shape, WIDER.get(part.dtype, part.dtype)) for part in task.parts}
    if task.board_game:
        rows |= {} if task.dice else {LEGAL: ((task.action_count,), "bool")}
        functions: dict[str, Any] = {DEFAULT: policy, **policy.others()}
        save_model(policy.network, {name: (function, rows) for name, function in functions.items()}, folder, {})
        return list(functions)
    if policy.state_size:
        rows[STATE] = ((policy.state_size,), "float32")
    variants = [rows]
    if isinstance(task.actions, DiscreteActions):
        variants.append(rows | {MASK: ((task.action_count,), "bool")})
    signatures: dict[str, Traceable] = {
        signature_name(inputs, sample): (partial(serve, sample), inputs)
        for sample in ((False, True) if isinstance(policy, SamplingPolicy) else (False,))
        for inputs in variants
    }
    if policy.reward is not None:
        signatures[REWARD] = _reward_signature(policy.reward, task, {p.name: rows[p.name] for p in task.parts})
    save_model(
        policy.network, signatures, folder, task.first_values(), policy.reward.variables if policy.reward else ()
    )
    return list(signatures)


def _reward_signature(reward: LearnedReward, task: Task, observation: dict[str, Any]) -> Traceable:
    shape, action_type = action_layout(task)
    types = {prefix + part.name: part.working_dtype for part in task.parts for prefix in ("", NEXT)}
    types |= {ACTION: action_type, TERMINATED: "bool"}
    outcome: dict[str, Any] = {ACTION: (shape, _served_action_type(task)), TERMINATED: ((), "bool")} | with_prefix(
        NEXT, observation
    )
    return lambda given: reward({name: tf.cast(given[name], types[name]) for name in given}), observation | outcome


def _served_action_type(task: Task) -> str:
    dtype = "int64" if isinstance(task.actions, DiscreteActions) else task.actions.dtype
    return WIDER.get(dtype, dtype)
