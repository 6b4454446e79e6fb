"""From torch to ONNX."""

import logging
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import onnx
import torch
from onnx.external_data_helper import set_external_data

from agent.battery.training.quantising import multiply_in_eight_bits
from agent.battery.training.transformer import HealthTransformer, Outputs
from common.battery.runtime import WEIGHTS_FILE
from common.battery.windows import Size

# The first with GELU as one operator, and old enough for the runtime builds that boards come with.
OPSET = 20


def exported(
    model: torch.nn.Module, example: torch.Tensor, takes: str, gives: Sequence[str], **options: Any
) -> onnx.ModelProto:
    # The exporter remarks on packages that these graphs have no use for.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            (example,),
            input_names=[takes],
            output_names=gives,
            opset_version=OPSET,
            verbose=False,
            **options,
        )
    assert program is not None
    proto: onnx.ModelProto = program.model_proto
    graph = proto.graph
    # These hold stack traces, with the paths of the machine that trained.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    return proto


@cache
def graph_of(size: Size) -> bytes:
    """It holds no weights, only their places in the vector that `weights` gives."""
    model = HealthTransformer(size).eval()
    proto = exported(
        model,
        torch.ones(2, size.patches, size.signals * size.patch_steps),
        "patches",
        Outputs._fields,
        dynamic_shapes=({0: torch.export.Dim("windows")},),
        # It would fold weights into new constants, and merge those that happen to be equal.
        optimize=False,
    )
    tensors, offset = {each.name: each for each in proto.graph.initializer}, 0
    for name, parameter in model.named_parameters():
        set_external_data(tensors[name], WEIGHTS_FILE, offset, parameter.nbytes)
        tensors[name].ClearField("raw_data")
        offset += parameter.nbytes
    proto.graph.ClearField("value_info")
    if size.is_quantised:
        multiply_in_eight_bits(proto.graph, "blocks.")
    return bytes(proto.SerializeToString())
