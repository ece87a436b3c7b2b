"""What every export must be for TF Serving. Each algorithm's tests call `check_ready_for_tf_serving`."""

from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from miai.serving.operations import nodes_of

# All of these are in TensorFlow 2.0, of 2019. Before adding one, look it up in that release's `tf.raw_ops`.
LONG_STANDING = """
    Abs AddN AddV2 All Any ArgMax Assert AssignVariableOp AvgPool BatchMatMulV2 BiasAdd Bitcast BitwiseAnd BroadcastTo
    Cast ConcatV2 Const Conv2D Cumsum Einsum Elu Equal Erf Exp ExpandDims Fill FloorDiv FloorMod FusedBatchNormV3
    GatherV2 Greater GreaterEqual Identity IdentityN Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot
    LogicalOr MatMul Max MaxPool Maximum Mean MergeV2Checkpoints Min Minimum Mul Neg NoOp NotEqual OneHot OnesLike
    Pack Pad PadV2 PartitionedCall Placeholder Pow Prod RandomStandardNormal RandomUniform Range ReadVariableOp
    RealDiv Relu Reshape RestoreV2 Rsqrt SaveV2 Select SelectV2 Shape ShardedFilename Sigmoid Slice Softmax Softplus
    Split SplitV Sqrt Square SquaredDifference Squeeze StatefulPartitionedCall StaticRegexFullMatch StopGradient
    StridedSlice StringJoin Sub Sum Tanh Tile TopKV2 Transpose Unpack VarHandleOp ZerosLike
"""


def graph_of(model):
    return saved_model_pb2.SavedModel.FromString(Path(model, "saved_model.pb").read_bytes()).meta_graphs[0]


def check_graph(model):
    """Returns its signatures."""
    graph = graph_of(model)
    assert list(graph.meta_info_def.tags) == ["serve"]
    assert not {node.op for node in nodes_of(graph)} - set(LONG_STANDING.split())
    text = str(graph.graph_def)
    assert not any(word in text for word in ("_XlaMustCompile", "DT_BFLOAT16"))

    signatures = {name: item for name, item in graph.signature_def.items() if not name.startswith("__")}
    assert "serving_default" in signatures
    for signature in signatures.values():
        assert signature.method_name == "tensorflow/serving/predict"
        for info in (*signature.inputs.values(), *signature.outputs.values()):
            assert info.tensor_shape.dim[0].size == -1 and tf.as_dtype(info.dtype) not in (tf.float16, tf.uint16)
    return signatures


def check_ready_for_tf_serving(model):
    signatures = check_graph(model)
    records = tf.data.TFRecordDataset(str(Path(model, "assets.extra", "tf_serving_warmup_requests")))
    requests = [PredictionLog.FromString(record).predict_log.request for record in records.as_numpy_iterator()]
    assert {request.model_spec.signature_name for request in requests} == signatures.keys() and len(requests) <= 1000
    loaded = tf.saved_model.load(str(model))
    for request in requests:
        inputs = {name: tf.constant(tf.make_ndarray(tensor)) for name, tensor in request.inputs.items()}
        assert loaded.signatures[request.model_spec.signature_name](**inputs)
