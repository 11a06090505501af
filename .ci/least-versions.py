"""Prints the least versions that pyproject.toml allows, as requirements. torch is left out for its size."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["dask"] + extras["plot"]:
    print(requirement.replace(">=", "=="))
