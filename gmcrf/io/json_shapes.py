"""JSON that holds labelled text in a shape that is not read. Each shape is refused by name, with a way in."""

from typing import Any

from gmcrf.errors import DataError
from gmcrf.io.columns.header import label_column, word_column

FROM_TABLE = 'in Python, gmcrf.write(*gmcrf.read_frame({}), "data.jsonl")'


def refusal(name: str, format: str, way_in: str) -> DataError:
    return DataError(f"{name}: this is {format}, which gmcrf does not read; {way_in}")


def check_shape(record: dict[str, Any], name: str) -> None:
    """Refuse an object in which a reader found no example, if its shape is a known one."""
    if orient := _orient(record):
        way_in = FROM_TABLE.format(f'pandas.read_json(PATH, orient="{orient}", dtype=False)')
        raise refusal(name, "a whole table in one JSON object", way_in)
    keys, values = list(record), list(record.values())
    words, tags = word_column(keys), label_column(keys)
    if words is not None and tags is not None and isinstance(values[words], str):
        way_in = FROM_TABLE.format("pandas.read_json(PATH, lines=True, dtype=False)")
        raise refusal(name, "JSON with a record for each token", f"{way_in}, without lines= for an array")
    nested = [key for key, value in record.items() if _is_list_of(value, dict | list)]
    if any(_is_list_of(value, str) for value in values) and {"ner", "entities", "spans"}.intersection(nested):
        way_in = "in Python, give each token a tag such as B-PER or O, and save tokens and tags with gmcrf.write"
        raise refusal(name, "JSON whose spans count tokens, as GLiNER's and SpERT's do", way_in)
    for key in nested:
        if isinstance(first := record[key][0], dict) and word_column(list(first)) is not None:
            way_in = f'in Python, json.dump(json.load(open(PATH, "rb"))[{key!r}], open("data.json", "w"))'
            raise refusal(name, f"JSON with its records under {key!r:.40}", way_in)


def _is_list_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)


def _orient(record: dict[str, Any]) -> str | None:
    """pandas' name for the way in which this object holds a table, if it does."""
    if {"columns", "data"} <= record.keys():
        return "split"
    if {"schema", "data"} <= record.keys():
        return "table"
    if len(record) < 2:
        return None
    if all(isinstance(value, dict) for value in record.values()):
        if word_column(list(record)) is not None:
            return "columns"
        return "index" if all(key.isdecimal() for key in record) else None
    words = word_column(list(record))
    are_columns = all(isinstance(value, list) for value in record.values()) and len(set(map(len, record.values()))) == 1
    return "columns" if are_columns and words is not None and _is_list_of(list(record.values())[words], list) else None
