import json

import numpy as np
import pytest

import gmcrf
from tests.model.fixtures.make_format_1_charts import HERE, INPUTS


@pytest.mark.parametrize("name", INPUTS)
def test_a_saved_chart_model_keeps_its_answers(level, name):
    model, expected = gmcrf.load(HERE / f"{name}.crf"), json.loads((HERE / f"{name}.json").read_text())
    assert json.loads(json.dumps(model.predict(INPUTS[name]))) == expected["labels"]
    for found, wanted in zip(model.predict_marginals(INPUTS[name], as_arrays=True), expected["marginals"], strict=True):
        np.testing.assert_allclose(found.ravel(), wanted, atol=1e-5)
    assert (HERE / f"{name}.crf").stat().st_size < 60_000
