import numpy as np
import onnx
import onnx.parser

from mmsrdet.inference import Predictor

# One box, whose corners are the image's first four values.
_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
first_values (uint8[H, W, 3] image_bgr) => (float[1, 4] boxes, float[1] scores, int64[1] labels)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] four = {4}, float[1] half = {0.5}> {
    values = Cast<to = 1>(image_bgr)
    flat = Flatten<axis = 0>(values)
    boxes = Slice(flat, zero, four, one)
    scores = Identity(half)
    labels = Identity(zero)
}
"""


def test_a_file_of_format_1_opens_and_scales_16_bits_by_depth(tmp_path):
    model = onnx.parser.parse_model(_GRAPH)
    stated = dict(mmsrdet_format="1", classes='["moth"]', category_ids="[7]", tile="null", scale="1.0")
    onnx.helper.set_model_props(model, stated)
    onnx.save(model, tmp_path / "old.onnx")
    predictor, image = Predictor(tmp_path / "old.onnx"), np.full((20, 20, 3), 1600, np.uint16)
    image[:5, 1:], image[10:] = 3200, 2000
    assert predictor.model.classes == {"moth": 7} and predictor.model.fixed_caps
    assert predictor(image).boxes.tolist() == [[100, 100, 100, 200]]
