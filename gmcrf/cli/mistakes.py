"""The commands that list a tagger's errors, and probable mistakes in the gold."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from gmcrf.cli import options
from gmcrf.cli.scoring import FOLDS, keywords, scoring_options

if TYPE_CHECKING:
    from gmcrf.improve.mistakes.findings import Findings

_output_options = options.together(
    click.option("-o", "--output", metavar="FILE", help="Write a page (.html) or a table (.csv)."),
    click.option(
        "--top", type=click.IntRange(1), metavar="N", help="Keep the first N.  [default: all; 30 are printed]"
    ),
)


@click.command()
@click.option("--folds", type=FOLDS, metavar="N", help="Predict DATA by cross-validation, as eval does.")
@_output_options
@scoring_options
def errors(**settings: Any) -> None:
    """List a tagger's errors: gold beside prediction, as missed, extra, wrong type or wrong edge."""
    from gmcrf.improve.mistakes.errors import find_errors

    _show_findings(find_errors, **settings)


@click.command()
@click.option("--folds", type=FOLDS, default=5, metavar="N", help="[default: 5]")
@_output_options
@scoring_options
def suspects(**settings: Any) -> None:
    """Rank probable mistakes in the gold of DATA, each with a suggested correction.

    It cross-validates the recipe of MODEL, or else that of train.
    """
    from gmcrf.improve.mistakes.suspects import find_suspects

    _show_findings(find_suspects, **settings)


def _show_findings(
    find: Callable[..., "Findings"], output: str | None, top: int | None, as_json: bool, **settings: Any
) -> None:
    from gmcrf.cli import outputs
    from gmcrf.improve.mistakes.findings import SHOWN, file_kind

    if output is not None and not outputs.is_standard(output):
        outputs.check(output, file_kind(output), *settings["paths"])
    findings = find(**keywords(**settings))
    if top is not None:
        findings = findings.top(top)
    if output is None:
        text = findings.table(top or SHOWN)
    elif outputs.is_standard(output):
        text = findings.table(len(findings))
    else:
        findings.save(output)
        text = findings.summary()
    options.show(findings.to_dict() if as_json else text)
