"""Runs a SavedModel through TensorFlow's C API, as TF Serving does, with neither miai nor Python's TensorFlow.

Arguments: MODEL INPUT_TENSOR OUTPUT_TENSOR IN.npy OUT.npy, for one float32 input and one float32 output.
"""

import ctypes
import importlib.util
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

model, input_name, output_name, given, wanted = sys.argv[1:]
folder = Path(importlib.util.find_spec("tensorflow").origin).parent
ctypes.CDLL(str(next(folder.glob("libtensorflow_framework*"))), ctypes.RTLD_GLOBAL)
library = ctypes.CDLL(str(next(folder.glob("libtensorflow_cc*"))), ctypes.RTLD_GLOBAL)


class Port(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def call(name, *arguments, returns=c_void_p):
    function = getattr(library, name)
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


def check():
    if call("TF_GetCode", status, returns=c_int):
        sys.exit(call("TF_Message", status, returns=c_char_p).decode())


def port(name):
    operation, index = name.split(":")
    return ctypes.byref(Port(call("TF_GraphOperationByName", graph, operation.encode()), int(index)))


status, graph, tags = call("TF_NewStatus"), call("TF_NewGraph"), (c_char_p * 1)(b"serve")
options = call("TF_NewSessionOptions")
session = call("TF_LoadSessionFromSavedModel", options, None, model.encode(), tags, 1, graph, None, status)
check()
array = np.load(given)
float32 = 1
tensor = call("TF_AllocateTensor", float32, (c_int64 * array.ndim)(*array.shape), array.ndim, c_size_t(array.nbytes))
ctypes.memmove(call("TF_TensorData", tensor), array.tobytes(), array.nbytes)
result = c_void_p()
feeds, fetches = (port(input_name), ctypes.byref(tensor), 1), (port(output_name), ctypes.byref(result), 1)
call("TF_SessionRun", session, None, *feeds, *fetches, None, 0, None, status)
check()
data = ctypes.string_at(call("TF_TensorData", result), call("TF_TensorByteSize", result, returns=c_size_t))
np.save(wanted, np.frombuffer(data, np.float32).reshape(len(array), -1))
