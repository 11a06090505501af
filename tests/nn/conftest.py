import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread():
    """On tensors this small, torch's idle threads would spin for longer than the work takes."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
