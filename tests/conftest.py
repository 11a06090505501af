"""Fixtures shared by all the tests."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

from gmcrf import _kernels


@pytest.fixture(scope="session", autouse=True)
def strict_append() -> Iterator[None]:
    """Fail where numpy 2.6 warns, also on a Python that is too old for it: a Python scalar widens `np.append`."""
    append = np.append

    def checked(arr, values, axis=None):
        result = append(arr, values, axis)
        scalars = [part for part in (arr, values) if type(part) in (int, float)]
        if scalars and sys._getframe(1).f_globals["__name__"].startswith("gmcrf."):
            arrays = [np.asarray(part).dtype for part in (arr, values) if type(part) not in (int, float)]
            assert result.dtype == np.result_type(*arrays, *scalars), "give np.append a scalar of a numpy type"
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np, "append", checked)
        yield


@pytest.fixture(scope="session")
def data() -> Path:
    """The folder of real corpora that GMCRF_DATA names."""
    folder = os.environ.get("GMCRF_DATA")
    if not folder:
        pytest.skip("set GMCRF_DATA to run the tests on real data")
    return Path(folder)


@pytest.fixture(params=_kernels.levels)
def level(request: pytest.FixtureRequest) -> Iterator[str]:
    """Each vector level in turn. Padding depends on it, so build tables and models inside the test."""
    before = _kernels.level
    _kernels.select(request.param)
    yield request.param
    _kernels.select(before)
