"""XLA compiles each new `tf.function`, which takes seconds. A later run in this process can call an earlier one's."""

import hashlib
from collections import OrderedDict
from typing import Any

# Each keeps its first run's variables alive.
MOST_KEPT = 32

_earlier: OrderedDict[bytes, Any] = OrderedDict()


def first_alike(function: Any) -> Any:
    """The earliest concrete function that computes the same. Variables are arguments, so the caller passes its own."""
    key = _digest(function.graph)
    _earlier[key] = first = _earlier.pop(key, function)
    if len(_earlier) > MOST_KEPT:
        _earlier.popitem(last=False)
    return first


def _digest(graph: Any) -> bytes:
    """Of all but the names, which count up through a process."""
    places = {operation: place for place, operation in enumerate(graph.get_operations())}

    def wires(tensors: Any) -> list[tuple[int, int]]:
        return [(places[tensor.op], tensor.value_index) for tensor in tensors]

    def attribute(value: Any) -> bytes:
        if value.HasField("func"):
            return _digest(graph._get_function(value.func.name).graph)
        return value.SerializeToString(deterministic=True)

    facts: list[Any] = [
        wires(graph.inputs),
        wires(graph.outputs),
        sorted(places[each] for each in graph.control_outputs),
    ]
    for operation in places:
        # TensorFlow keeps its notes, which hold names, under an underscore.
        attributes = sorted((key, attribute(v)) for key, v in operation.node_def.attr.items() if key[0] != "_")
        after = sorted(places[each] for each in operation.control_inputs)
        shapes = [tensor.shape for tensor in operation.outputs]
        facts.append((operation.type, operation.device, wires(operation.inputs), after, attributes, shapes))
    return hashlib.sha256(repr(facts).encode()).digest()
