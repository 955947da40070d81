import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from siamedge.calib.lint import check_qdq


def convolution(scale=0.1, zero=None, weight_axis=0, weights="w", bias="bias", opening="Cast"):
    scale = np.float32(scale)
    tensors = {
        "scale": scale,
        "zero": np.zeros(scale.shape, np.int8) if zero is None else zero,
        "weights": np.ones((4, 4, 1, 1), np.float32),
        "scales": np.ones(4, np.float32),
        "zeros": np.zeros(4, np.int8),
        "bias": np.zeros(4, np.float32),
    }
    nodes = [
        helper.make_node(opening, ["image"], ["x"]),
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["xq"]),
        helper.make_node("DequantizeLinear", ["xq", "scale", "zero"], ["xd"]),
        helper.make_node("QuantizeLinear", ["weights", "scales", "zeros"], ["wq"], axis=weight_axis),
        helper.make_node("DequantizeLinear", ["wq", "scales", "zeros"], ["w"], axis=weight_axis),
        helper.make_node("DequantizeLinear", ["bias", "scales", "zeros"], ["integer_bias"], axis=0),
        helper.make_node("Conv", ["xd", weights, bias], ["y"]),
    ]
    image = helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, [1, 4, 8, 8])
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in tensors.items()]
    return helper.make_model(helper.make_graph(nodes, "convolution", [image], [], initializers))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"scale": 0}, "positive scales"),
        ({"scale": np.nan}, "finite"),
        ({"scale": [1, 1, 1, 1]}, "per tensor"),
        ({"zero": np.int8(3)}, "zero point"),
        ({"zero": np.uint8(0)}, "INT8 zero point"),
        ({"weight_axis": 1}, "axis 0"),
        ({"weights": "weights"}, "features only"),
        ({"bias": "integer_bias"}, "quantized bias"),
        ({"opening": "Transpose"}, "Cast"),
    ],
)
def test_each_fault_is_named(fault, cause):
    check_qdq(convolution())
    with pytest.raises(ValueError, match=cause):
        check_qdq(convolution(**fault))


def test_a_float_graph_is_not_int8(graphs):
    with pytest.raises(ValueError, match="no convolution is quantized"):
        check_qdq(graphs["search"])
