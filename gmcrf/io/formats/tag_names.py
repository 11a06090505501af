"""The names of numbered tags, from an option or from the files that come with a data set."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gmcrf.data.sequences import Column
from gmcrf.errors import DataError
from gmcrf.io.files import Source, read_text
from gmcrf.io.json_values import read_values

DESCRIPTIONS = ("dataset_info.json", "dataset_infos.json", "README.md")  # these name the tags of each field
LISTS = ("label.json", "labels.json", "labels.txt")  # these name those of one field, which has a usual name
LEAST_TOKENS = 50  # from which the shares of the tags mean something


def names_from_option(option: str | Sequence[str]) -> list[str]:
    """The names between commas, or those in a file: a JSON list or mapping, or a name on each line."""
    if not isinstance(option, str):
        return list(map(str, option))
    if os.path.isfile(option):
        return _read_list(Path(option))
    if "," not in option:
        raise DataError(f"--tag-names takes a file, or names such as O,B-PER,I-PER, but there is no file {option!r}")
    return [name.strip() for name in option.split(",")]


def names_beside(source: Source, field: str) -> list[str] | None:
    """The names that a file in the same folder gives to this field's numbers, or else one in the folder above."""
    if not isinstance(source, str | os.PathLike):
        return None
    folder = Path(source).absolute().parent
    for path in filter(Path.is_file, (place / name for place in (folder, folder.parent) for name in DESCRIPTIONS)):
        versions = {*_card_names(path, field)} if path.suffix == ".md" else {*_feature_names(_read_json(path), field)}
        if len(versions) > 1:
            raise DataError(f'{path}: its configurations name the tags of "{field}" differently; give --tag-names')
        if versions:
            return list(versions.pop())
    lists = [folder / name for name in LISTS if (folder / name).is_file()]
    return _read_list(lists[0]) if lists and field in ("ner_tags", "tags", "labels") else None


def name_tags(numbers: Sequence[Any], names: Sequence[str], field: str, source: str) -> list[Any]:
    """Replace each number with its name. None stays."""
    named = {str(number): name for number, name in enumerate(names)} | {"None": None}
    if strays := [number for number in numbers if str(number) not in named]:
        cause = {"-1": ", which marks a hidden label", "-100": ", which marks a piece of a word"}.get(
            str(strays[0]), ""
        )
        raise DataError(
            f'{source}: "{field}" has the number {strays[0]!s:.20}{cause}, '
            f"but the names {', '.join(names):.200} are those of 0 to {len(names) - 1}"
        )
    return [named[str(number)] for number in numbers]


def check_order(tags: Column, names: Sequence[str], source: str) -> None:
    """Refuse names under which most tokens begin a span of one type and hardly any is O, as when they were sorted."""
    shares = dict(zip(tags.types, np.bincount(tags.codes) / len(tags.codes)))
    commonest = max(shares, key=shares.__getitem__)
    is_swapped = str(commonest).startswith("B-") and shares[commonest] > 0.5 and shares.get("O", 0) < 0.1
    if is_swapped and "O" in names and len(tags.codes) >= LEAST_TOKENS:
        raise DataError(
            f"{source}: with the names {', '.join(names):.200}, {shares[commonest]:.0%} of the tags are {commonest} "
            "and hardly any is O; give --tag-names in the order of the numbers"
        )


def _read_json(path: Path) -> Any:
    return next((value for _, value in read_values(path, "utf-8")), None)


def _read_list(path: Path) -> list[str]:
    if path.suffix != ".json":
        return [line.strip() for line in read_text(path).splitlines() if line.strip()]
    names = _read_json(path)
    if isinstance(names, dict):  # from numbers to names, as in a model's config.json, or the other way
        mapping = names["id2label"] if isinstance(names.get("id2label"), dict) else names
        pairs = mapping.items() if all(key.isdigit() for key in mapping) else map(reversed, mapping.items())
        by_number = {str(number): name for number, name in pairs}
        names = [by_number.get(str(number)) for number in range(len(by_number))]
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise DataError(f"{path}: expected a list of the tags' names, or a mapping between them and 0, 1, 2 and so on")
    return names


def _feature_names(info: Any, field: str) -> Iterator[tuple[str, ...]]:
    """The `ClassLabel` names of a field in dataset_info.json, or in each configuration of dataset_infos.json."""
    configurations = [info, *info.values()] if isinstance(info, dict) else []
    for features in (one.get("features") for one in configurations if isinstance(one, dict)):
        feature = features.get(field) if isinstance(features, dict) else None
        feature = feature[0] if isinstance(feature, list) and feature else feature
        feature = feature.get("feature", feature) if isinstance(feature, dict) else None
        if isinstance(feature, dict) and isinstance(feature.get("names"), list):
            yield tuple(map(str, feature["names"]))


def _card_names(path: Path, field: str) -> Iterator[tuple[str, ...]]:
    """The same in the YAML that opens a data set's card, as `datasets` writes it."""
    card = path.read_text("utf-8-sig", "replace")
    header = card.partition("\n---")[0] if card.startswith("---") else ""
    entry = (
        rf"- name: {re.escape(field)}\n *(?:sequence|list):\n *class_label:\n *names:\n((?: *'?\d+'?: .*(?:\n|\Z))+)"
    )
    for lines in re.findall(entry, header):
        by_number = {int(number): name.strip() for number, name in re.findall(r"(\d{1,9})'?: (.*)", lines)}
        yield tuple(_unquote(by_number[number]) for number in sorted(by_number))


def _unquote(scalar: str) -> str:
    is_quoted = len(scalar) > 1 and scalar[0] == scalar[-1] in "'\""
    return scalar[1:-1].replace("''", "'") if is_quoted else scalar
