"""The commands that turn list pages into feeds."""

import os
from pathlib import Path
from typing import Any

import click

from gmcrf.cli import options
from gmcrf.display.console import log
from gmcrf.errors import DataError

SHOWN = 20  # problems of alignment; --json has them all

model_option = click.option("--model", metavar="MODEL", help="A site's model.  [default: the general one]")
threshold_option = click.option(
    "--threshold", type=click.FloatRange(0, 1), default=0.5, show_default=True, help="An item's least confidence."
)
encoding_option = click.option("--encoding", metavar="NAME", help="[default: what the page declares, or utf-8]")


@click.group()
def feed() -> None:
    """Make RSS feeds from HTML pages."""


@feed.command()
@click.argument("page", default="-")
@click.option("--url", required=True, metavar="URL", help="The page's own address.")
@model_option
@threshold_option
@click.option(
    "-o", "--output", default="-", metavar="FILE", help="Replace this feed in one step, unless the new one is empty."
)
@click.option("--report", metavar="FILE", help="Also write an HTML view of the page's labels.")
@encoding_option
def make(
    page: str, url: str, model: str | None, threshold: float, output: str, report: str | None, encoding: str | None
) -> None:
    """Write the RSS 2.0 feed of PAGE, or of standard input."""
    from gmcrf.cli import outputs
    from gmcrf.io.overwriting import FEED, REPORT
    from gmcrf.tasks import feeds

    if page.startswith(("http://", "https://")):
        raise click.UsageError("PAGE is a file, and nothing is fetched: curl -fsSL URL | gmcrf feed make --url URL")
    outputs.check(output, FEED, page, model)
    if report:
        if outputs.are_same(report, output):
            raise click.UsageError("the feed and the report need a file each; name them with -o and --report")
        outputs.check(report, REPORT, page, model)
    extraction = feeds.extract(options.source(page) if page == "-" else Path(page), url, model, encoding=encoding)
    made = extraction.feed(threshold)
    extraction.warn(made)
    if report:
        outputs.write(report, feeds.report(extraction, threshold).encode())
    if not made.items and not outputs.is_standard(output) and os.path.isfile(output):
        raise DataError(f"{output} is left as it was")
    outputs.write(output, made.rss())


@feed.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option(
    "-o", "--output", required=True, metavar="MODEL", help="The model file to write, or - for standard output."
)
@click.option("--complete", is_flag=True, help="What a feed lacks is wrong, and not just unknown.")
@click.option("--base", metavar="MODEL", help="The general model to build on.  [default: the package's]")
@click.option("--general", is_flag=True, help="Train a general model, from the pages of many sites.")
@encoding_option
@options.as_json
def learn(
    folders: tuple[str, ...],
    output: str,
    complete: bool,
    base: str | None,
    general: bool,
    encoding: str | None,
    as_json: bool,
) -> None:
    """Learn a site from the NAME.html and NAME.xml pairs below DIR."""
    from gmcrf.cli import outputs
    from gmcrf.io.overwriting import MODEL
    from gmcrf.tasks import feeds
    from gmcrf.tasks.feeds.model import GENERAL

    outputs.check(output, MODEL, *folders, None if general else base or str(GENERAL))
    if general:
        if base or complete:
            raise click.UsageError(f"--{'base' if base else 'complete'} does not apply to --general")
        model = feeds.learn_general(folders, encoding=encoding)
    else:
        model = feeds.learn(folders, complete=complete, base=base, encoding=encoding)
    output = outputs.save_model(model, output)
    alignment: dict[str, Any] = feeds.alignment(model) | {"model": output}
    if not as_json:
        for problem in alignment["problems"][:SHOWN]:
            log("{page}: {item!r:.80} {cause}".format(**problem))
        if len(alignment["problems"]) > SHOWN:
            log(f"and {len(alignment['problems']) - SHOWN} more, which --json lists")
    sentence = "Pages: {pages}. Items aligned: {aligned} of {items}.".format(**alignment)
    outputs.finish_training(model, output, alignment if as_json else sentence)


@feed.command("eval")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@model_option
@threshold_option
@encoding_option
@options.as_json
def evaluate(
    folders: tuple[str, ...], model: str | None, threshold: float, encoding: str | None, as_json: bool
) -> None:
    """Score made feeds against the NAME.xml beside each NAME.html below DIR."""
    from gmcrf.tasks import feeds
    from gmcrf.tasks.feeds.scoring import as_text

    scores = feeds.evaluate(folders, model, threshold=threshold, encoding=encoding)
    options.show(scores if as_json else as_text(scores))
