"""Reading the attributes of an lxml element in linear time."""

from typing import Any

MANY_ATTRIBUTES = 200  # of one element; lxml walks through them all to read, set or remove one


def attributes_of(element: Any) -> dict[str, str]:
    """An lxml element's attributes. `items` looks each one up by name, which takes quadratic time."""
    keys = element.keys()
    if len(keys) > MANY_ATTRIBUTES:
        return dict(zip(keys, element.xpath("@*", smart_strings=False)))
    return dict(element.items()) if keys else {}
