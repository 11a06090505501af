"""Brings into the built manual what lies outside docs/: the README as its first page, and the examples as its last."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> None:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    readme = readme.replace("](docs/", "](").replace("](examples)", "](examples.md)")
    files.append(File.generated(config, "index.md", content=readme))

    examples = sorted(ROOT.glob("examples/*.py"))
    listings = [f"## {path.stem}\n\n````python\n{path.read_text(encoding='utf-8')}````\n" for path in examples]
    files.append(File.generated(config, "examples.md", content="\n".join(["# Examples\n", *listings])))


def on_page_markdown(markdown: str, **_: object) -> str:
    markdown = markdown.replace("](../../README.md)", "](../index.md)")
    return re.sub(r"\]\(((?:\.\./)*)\.\./examples/(\w+)\.py\)", r"](\1examples.md#\2)", markdown)
