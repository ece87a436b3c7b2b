"""Compiled steps in two forms: `tf.function`, which is the reference, and `jax.jit`.

The functions handed in are written once, in `keras.ops`, and assign Keras variables as they like.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import keras
import numpy as np

from ..core.errors import UserError
from ..core.hardware import ALIGNMENT
from ..core.records import Arrays
from ..networks.encoders import Tensor
from .graph_reuse import first_alike

if TYPE_CHECKING:
    from .devices import Replicas

Tensors: TypeAlias = dict[str, Tensor]
Function: TypeAlias = Callable[[Tensors], Tensors]
Loss: TypeAlias = Callable[[], tuple[Tensor, Tensors]]

# Fewer stay in the cache, where the call into XLA costs more than it saves.
WEIGHTS_WORTH_FUSING = 1_000_000
# Threads that meet a new shape together trace it once.
TRACING = threading.RLock()

if keras.backend.backend() == "jax":
    import jax
elif keras.backend.backend() == "tensorflow":
    import tensorflow as tf
    from tensorflow.python.eager import context as eager
    from tensorflow.python.eager.execute import quick_execute
    from tensorflow.python.framework.constant_op import convert_to_eager_tensor
else:
    raise UserError(f"KERAS_BACKEND must be tensorflow or jax, not {keras.backend.backend()}.")


class Compiler(ABC):
    """`variables` are all that the compiled functions read or write."""

    def __init__(self, variables: Sequence[Any], xla: bool) -> None:
        self.variables, self.xla = variables, xla
        self.traces = 0
        self._replicas: Replicas | None = None

    @abstractmethod
    def compile(self, function: Function) -> Callable[[Arrays], Arrays]:
        """From and to NumPy arrays. Each new set of shapes is traced anew, so callers keep them fixed."""

    @abstractmethod
    def gradients(self, loss: Loss, trainable: Sequence[Any]) -> tuple[list[Tensor], Tensors]:
        """The gradients of `loss()[0]`, and `loss()[1]`. For use inside a compiled function."""

    @abstractmethod
    def slope(self, function: Callable[[Tensor], Tensor], point: Tensor) -> Tensor:
        """The gradient of the sum of `function` at `point`."""

    @abstractmethod
    def repeat(self, step: Function, stacked: Tensors) -> Tensors:
        """Runs `step` on each slice along the first axis in turn, and stacks what it returns."""

    def apply(self, optimizer: keras.optimizers.Optimizer, gradients: list[Tensor], rate: Tensor) -> None:
        optimizer.learning_rate.assign(rate)
        optimizer.apply(gradients)

    def spread_over(self, replicas: "Replicas") -> None:
        """For use before any compiled call. XLA compiles for one device only."""
        self._replicas, self.xla = replicas, False

    def batch_gradients(
        self, loss: Callable[[Tensors], tuple[Tensor, Tensors]], batch: Tensors, trainable: Sequence[Any]
    ) -> tuple[list[Tensor], Tensors]:
        """As `gradients`, for a loss that is a mean over the batch's rows, which several devices can share."""

        def of_rows(rows: Tensors) -> tuple[list[Tensor], Tensors]:
            return self.gradients(partial(loss, rows), trainable)

        return of_rows(batch) if self._replicas is None else self._replicas.average(of_rows, batch)

    def descend(
        self, optimizer: keras.optimizers.Optimizer, loss: Loss, trainable: Sequence[Any], rate: Tensor
    ) -> Tensors:
        """One step down `loss()[0]`, by the optimiser that was built for `trainable`. Returns `loss()[1]`."""
        gradients, extras = self.gradients(loss, trainable)
        self.apply(optimizer, gradients, rate)
        return extras


class TensorFlowCompiler(Compiler):
    def compile(self, function: Function) -> Callable[[Arrays], Arrays]:
        graphs: dict[tuple[Any, ...], Callable[[list[Tensor]], Arrays]] = {}

        def call(arrays: Arrays) -> Arrays:
            key = tuple([(name, array.shape, array.dtype) for name, array in arrays.items()])
            tensors = [self._tensor(array) for array in arrays.values()]
            if key not in graphs:
                with TRACING:
                    graphs[key] = graphs.get(key) or self._trace(function, list(arrays), tensors)
            return graphs[key](tensors)

        return call

    def gradients(self, loss: Loss, trainable: Sequence[Any]) -> tuple[list[Tensor], Tensors]:
        with tf.GradientTape() as tape:
            value, extras = loss()
        sources = [variable.value for variable in trainable]
        gradients = tape.gradient(value, sources, unconnected_gradients=tf.UnconnectedGradients.ZERO)
        return [tf.convert_to_tensor(gradient) for gradient in gradients], extras

    def slope(self, function: Callable[[Tensor], Tensor], point: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            tape.watch(point)
            values = function(point)
        return tape.gradient(values, point)

    def repeat(self, step: Function, stacked: Tensors) -> Tensors:
        first = {name: tensor[0] for name, tensor in stacked.items()}
        if next(iter(stacked.values())).shape[0] == 1:
            return {name: tensor[None] for name, tensor in step(first).items()}
        graph = self._function(step, xla=False).get_concrete_function(first)
        signature = tf.nest.map_structure(tf.TensorSpec.from_tensor, graph.structured_outputs)
        return tf.map_fn(graph, stacked, fn_output_signature=signature, parallel_iterations=1)

    def apply(self, optimizer: keras.optimizers.Optimizer, gradients: list[Tensor], rate: Tensor) -> None:
        step = partial(super().apply, optimizer, gradients, rate)
        # Even where XLA loses on the network, it fuses the optimiser's dozen passes over the weights.
        large = sum(gradient.shape.num_elements() for gradient in gradients) > WEIGHTS_WORTH_FUSING
        (self._function(step, xla=True) if large and not self.xla else step)()

    def _trace(self, function: Function, names: list[str], example: list[Tensor]) -> Callable[[list[Tensor]], Arrays]:
        self.traces += 1
        flat = self._function(lambda *values: function(dict(zip(names, values, strict=True))), self.xla)
        graph = flat.get_concrete_function(*example)
        # TensorFlow flattens a dict in the order of its keys.
        results, captured, runtime = sorted(graph.structured_outputs), graph.captured_inputs, eager.context()
        called = first_alike(graph) if self.xla else graph
        options = tuple(word for pair in runtime.function_call_options.as_attrs().items() for word in pair)

        def run(tensors: list[Tensor]) -> Arrays:
            # The shapes are known to fit, and the Python around a call would cost more than a small network does.
            outputs = quick_execute(called.name.decode(), len(results), tensors + captured, options, runtime) or ()
            return {name: tensor.numpy() for name, tensor in zip(results, outputs, strict=True)}

        return run

    @staticmethod
    def _tensor(array: np.ndarray) -> Tensor:
        # Copying a batch of frames costs a tenth of an update.
        if (
            array.dtype == np.uint8
            and array.nbytes > 100_000
            and array.flags.carray
            and array.ctypes.data % ALIGNMENT == 0
        ):
            return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
        return convert_to_eager_tensor(array, eager.context())

    @staticmethod
    def _function(function: Callable[..., Any], xla: bool) -> Any:
        return tf.function(function, jit_compile=xla or None, autograph=False)


class JaxCompiler(Compiler):
    def compile(self, function: Function) -> Callable[[Arrays], Arrays]:
        @jax.jit
        def pure(values: list[Tensor], tensors: Tensors) -> tuple[dict[int, Tensor], Tensors]:
            self.traces += 1
            return self._run(values, function, tensors)

        def call(arrays: Arrays) -> Arrays:
            changes, outputs = pure(self._values(), arrays)
            self._assign(changes)
            # All copies from the device start at once.
            return jax.device_get(outputs)

        return call

    def gradients(self, loss: Loss, trainable: Sequence[Any]) -> tuple[list[Tensor], Tensors]:
        def pure(weights: list[Tensor]) -> tuple[Tensor, tuple[dict[int, Tensor], Tensors]]:
            replaced = {id(variable): weight for variable, weight in zip(trainable, weights, strict=True)}
            changes, (value, extras) = self._run([replaced.get(id(v), v.value) for v in self.variables], loss)
            return value, (changes, extras)

        gradients, (changes, extras) = jax.grad(pure, has_aux=True)([v.value for v in trainable])
        self._assign(changes)
        return gradients, extras

    def slope(self, function: Callable[[Tensor], Tensor], point: Tensor) -> Tensor:
        return jax.grad(lambda at: function(at).sum())(point)

    def repeat(self, step: Function, stacked: Tensors) -> Tensors:
        def pure(values: list[Tensor], tensors: Tensors) -> tuple[list[Tensor], Tensors]:
            changes, outputs = self._run(values, step, tensors)
            return [changes.get(index, value) for index, value in enumerate(values)], outputs

        values, outputs = jax.lax.scan(pure, self._values(), stacked)
        self._assign(dict(enumerate(values)))
        return outputs

    def _values(self) -> list[Tensor]:
        return [variable.value for variable in self.variables]

    def _assign(self, changes: dict[int, Tensor]) -> None:
        for index, value in changes.items():
            self.variables[index].assign(value)

    def _run(self, values: list[Tensor], function: Callable[..., Any], *args: Any) -> tuple[dict[int, Any], Any]:
        """Calls `function` as if the variables held `values`, and returns what it assigned, by index."""
        with keras.StatelessScope(list(zip(self.variables, values, strict=True))):
            before = self._values()
            outputs = function(*args)
            after = self._values()
        return {index: value for index, value in enumerate(after) if value is not before[index]}, outputs


def make_compiler(variables: Sequence[Any], xla: bool) -> Compiler:
    return (JaxCompiler if keras.backend.backend() == "jax" else TensorFlowCompiler)(variables, xla)


def has_gpu() -> bool:
    if keras.backend.backend() == "jax":
        return jax.default_backend() != "cpu"
    return bool(tf.config.get_visible_devices("GPU"))
