"""The commands that turn list pages into feeds."""

import os
from pathlib import Path

import click

from gmcrf.cli import options

SHOWN = 20  # problems of alignment; --json has them all

model_option = click.option("--model", metavar="MODEL", help="A site's model.  [default: the general one]")
threshold_option = click.option(
    "--threshold", type=click.FloatRange(0, 1), default=0.5, show_default=True, help="An item's least confidence."
)
encoding_option = click.option("--encoding", metavar="NAME", help="[default: what the page declares, or utf-8]")


@click.group()
def feed() -> None:
    """Make RSS feeds from HTML pages."""


def _check_output(path: str, *inputs: str | None) -> None:
    from gmcrf.formats.files import check_writable, is_among

    check_writable(path)
    if is_among(path, *map(options.source, filter(None, inputs))):
        raise click.UsageError(f"{path} is also an input; write to another file")


@feed.command()
@click.argument("page", default="-")
@click.option("--url", required=True, metavar="URL", help="The page's own address.")
@model_option
@threshold_option
@click.option("-o", "--output", metavar="FILE", help="Replace this file in one step, unless the feed is empty.")
@click.option("--report", metavar="FILE", help="Also write an HTML view of the page's labels.")
@encoding_option
def make(
    page: str,
    url: str,
    model: str | None,
    threshold: float,
    output: str | None,
    report: str | None,
    encoding: str | None,
) -> None:
    """Write the RSS 2.0 feed of PAGE, or of standard input."""
    from gmcrf.formats.files import write_atomically
    from gmcrf.tasks import feeds

    if page.startswith(("http://", "https://")):
        raise click.UsageError("PAGE is a file, and nothing is fetched: curl -fsSL URL | gmcrf feed make --url URL")
    for path in filter(None, (output, report)):
        _check_output(path, page, model)
    extraction = feeds.extract(options.source(page) if page == "-" else Path(page), url, model, encoding=encoding)
    made = extraction.feed(threshold)
    extraction.warn(made)
    if report:
        write_atomically(report, feeds.report(extraction, threshold).encode())
    if not output:
        options.write(made.rss())
    elif made.items or not os.path.isfile(output):
        write_atomically(output, made.rss())
    else:
        raise click.ClickException(f"{output} is left as it was")


@feed.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="MODEL", help="Where to save the model.")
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
    from gmcrf.tasks import feeds
    from gmcrf.tasks.feeds.pairs import SUFFIXES

    _check_output(output, base)
    if os.path.exists(output) and Path(output).suffix.lower() in SUFFIXES:
        raise click.UsageError(f"{output} is a page or a feed; save the model in another file")
    if general:
        options.refuse("--general", base=base, complete=complete)
        model = feeds.learn_general(folders, encoding=encoding)
    else:
        model = feeds.learn(folders, complete=complete, base=base, encoding=encoding)
    model.save(output)
    found = feeds.alignment(model)
    if as_json:
        options.show(found)
        return
    for problem in found["problems"][:SHOWN]:
        click.echo("{page}: {item!r:.80} {cause}".format(**problem), err=True)
    if len(found["problems"]) > SHOWN:
        click.echo(f"and {len(found['problems']) - SHOWN} more, which --json lists", err=True)
    options.show("Pages: {pages}. Items aligned: {aligned} of {items}.".format(**found))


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
