from tests.training.structures import task  # noqa: F401
