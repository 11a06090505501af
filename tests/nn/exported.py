"""Comparing an exported tagger with its model."""

import json

import numpy as np
import onnx
import onnxruntime

from gmcrf.nn import onnx_inputs


def open_session(data):
    onnx.checker.check_model(onnx.load_from_string(data), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(data, options)


def metadata(session, key):
    return json.loads(session.get_modelmeta().custom_metadata_map[key])


def assert_same(session, model, X, tolerance=1e-5):
    """The labels and the emissions of all the tokens are the model's."""
    paths, emissions = session.run(None, onnx_inputs(model, X))
    labels, blocks = metadata(session, "labels"), model.distribution(X).map(lambda block: block)
    [layer] = model.fitted_.structure.layers
    expected = [layer.by_state[state] for block in blocks for state in block.best()[0]]
    assert [labels[number] for number in paths[paths >= 0]] == expected
    if expected:
        scores = np.concatenate([block.node_scores() for block in blocks])
        np.testing.assert_allclose(emissions[paths >= 0], scores, atol=tolerance)
    assert emissions.shape == (*paths.shape, len(metadata(session, "states"))) and not emissions[paths < 0].any()
    return [[labels[number] for number in row if number >= 0] for row in paths]
