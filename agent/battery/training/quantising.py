"""Rewrites a graph's products with weights to run in 8-bit integers.

The graph still takes its weights as floats, and rounds them itself, once, as the runtime loads it.
So one file of weights serves for training and for inference.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto
from onnx.helper import make_node
from onnx.numpy_helper import from_array

# Seven bits, since x86 without VNNI adds pairs of products in 16, where eight could saturate.
LARGEST_WEIGHT = 63
_CONSTANTS: dict[str, NDArray[np.generic]] = {
    "largest_weight": np.array(LARGEST_WEIGHT, np.float32),
    # For a column of zeros.
    "least_scale": np.array(1e-20, np.float32),
    "first_axis": np.array([0], np.int64),
}


def _product(node: NodeProto) -> Iterator[NodeProto]:
    """Each column of weights has a scale. The runtime fuses the last five nodes into one."""
    (values, weights), (result,) = node.input, node.output
    sizes, largest, scales, safe_scales, scaled, rounded, whole_weights = (
        f"{weights}.{step}" for step in range(7)
    )
    whole_values, scale, zero, whole_sums, sums, both_scales = (
        f"{result}.{step}" for step in range(6)
    )
    yield make_node("Abs", [weights], [sizes])
    yield make_node("ReduceMax", [sizes, "first_axis"], [largest], keepdims=0)
    yield make_node("Div", [largest, "largest_weight"], [scales])
    yield make_node("Max", [scales, "least_scale"], [safe_scales])
    yield make_node("Div", [weights, safe_scales], [scaled])
    yield make_node("Round", [scaled], [rounded])
    yield make_node("Cast", [rounded], [whole_weights], to=TensorProto.INT8)
    yield make_node("DynamicQuantizeLinear", [values], [whole_values, scale, zero])
    yield make_node("MatMulInteger", [whole_values, whole_weights, zero], [whole_sums])
    yield make_node("Cast", [whole_sums], [sums], to=TensorProto.FLOAT)
    yield make_node("Mul", [scale, safe_scales], [both_scales])
    yield make_node("Mul", [sums, both_scales], [result])


def multiply_in_eight_bits(graph: GraphProto, prefix: str) -> None:
    """For each linear layer whose name starts with `prefix`."""
    transposed = {
        node.output[0]
        for node in graph.node
        if node.op_type == "Transpose" and node.input[0].startswith(prefix)
    }
    nodes: list[NodeProto] = []
    for node in graph.node:
        is_linear = node.op_type == "MatMul" and node.input[1] in transposed
        nodes += _product(node) if is_linear else [node]
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.initializer.extend(from_array(value, name) for name, value in _CONSTANTS.items())
