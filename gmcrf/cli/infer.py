"""The command that answers questions about a factor graph."""

from typing import Any

import click

from gmcrf.cli import options
from gmcrf.display.console import log

AMOUNT = click.FloatRange(0)


@click.command()
@click.argument("model")
@click.option(
    "--task",
    type=click.Choice(["PR", "MAR", "MAP"], case_sensitive=False),
    metavar="PR|MAR|MAP",
    default="MAR",
    help="log10 Z, the marginals, or the best labelling.  [default: MAR]",
)
@click.option("--evidence", metavar="FILE", help="The observed variables, as a UAI evidence file.")
@click.option("--time-limit", type=AMOUNT, metavar="SECONDS", help="Search on for a better labelling, for MAP.")
@click.option(
    "--engine",
    metavar="NAME",
    help="auto, chain, forest, triangles, junction_tree, min_cut, search, expansion, trw, loopy, convex, unrolled,"
    " mean_field or gibbs.  [default: auto]",
)
@click.option("--memory", metavar="SIZE", help="The most that a junction tree may take, such as 4GB.  [default: 2GiB]")
@click.option("--work", type=AMOUNT, metavar="CELLS", help="Approximate above this many cells per variable.")
@click.option("--max-iter", type=click.IntRange(1), metavar="N", help="The most iterations of an approximate engine.")
@click.option("--tol", type=AMOUNT, metavar="X", help="Its tolerance: for loopy, a log message's move.")
@click.option("--damping", type=AMOUNT, metavar="X", help="The share of each old message that loopy keeps.")
@click.option("--schedule", metavar="NAME", help="sweep, parallel or residual.  [default: sweep]")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="For gibbs and search.  [default: 0]")
@options.encoding
@options.as_json
def infer(model: str, task: str, evidence: str | None, encoding: str, as_json: bool, **settings: Any) -> None:
    """Run inference on a UAI model, and answer in the UAI result format."""
    from gmcrf.tasks import uai

    settings = {name: value for name, value in settings.items() if value is not None}
    report = uai.solve(model, task, evidence, encoding, **settings)
    log(uai.verdict(report))
    options.show(report if as_json else uai.as_text(report))
