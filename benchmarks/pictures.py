"""Draws the pictures of docs/tutorials/images.md, by running its code."""

import os
import re
from pathlib import Path

from PIL import Image

PAGE = Path(__file__).resolve().parents[1] / "docs/tutorials/images.md"

text = PAGE.read_text(encoding="utf-8")
os.chdir(PAGE.parent)
exec("".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)), {})
for name in re.findall(r"\]\((\w+\.png)\)", text):  # a palette makes the files a third of the size
    Image.open(name).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(name, optimize=True)
