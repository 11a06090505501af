import numpy as np
import pytest


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request, level):
    """Each float width, at each vector level."""
    return request.param
