"""The commands that compare a tagger's predictions with the gold, one by one."""

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

import click

from gmcrf.cli import options

if TYPE_CHECKING:
    from gmcrf.improve.findings import Findings
    from gmcrf.io.files import Source
    from gmcrf.model.crf import CRF

FOLDS = click.IntRange(2)
Command = Callable[..., None]


def _together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda result, decorator: decorator(result), reversed(decorators), command)


scoring_options = _together(
    click.argument("paths", nargs=-1, metavar="[MODEL] DATA"),
    click.option("--seed", type=click.IntRange(0), metavar="N", help="Decides the folds.  [default: 0]"),
    click.option("--strict", is_flag=True, help="Discard ill-formed spans, as seqeval's strict mode does."),
    click.option("--background", metavar="LABEL", help="The plain tag that precision, recall and F1 leave out."),
    click.option("--label", metavar="COLUMN", help="With folds: the column of labels, as for train."),
    click.option("--inputs", metavar="COLUMNS", help="With folds: the columns of inputs, as for train."),
    options.trust_columns,
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
    options.labels,
    options.unknown,
    options.either,
    options.tag_names,
    options.file_format,
    options.encoding,
    options.threads,
    options.as_json,
)
_output_options = _together(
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
    from gmcrf.improve.errors import find_errors

    _show_findings(find_errors, **settings)


@click.command()
@click.option("--folds", type=FOLDS, default=5, metavar="N", help="[default: 5]")
@_output_options
@scoring_options
def suspects(**settings: Any) -> None:
    """Rank probable mistakes in the gold of DATA, each with a suggested correction.

    It cross-validates the recipe of MODEL, or else that of train.
    """
    from gmcrf.improve.suspects import find_suspects

    _show_findings(find_suspects, **settings)


def _show_findings(
    find: Callable[..., "Findings"], output: str | None, top: int | None, as_json: bool, **settings: Any
) -> None:
    from gmcrf.cli import outputs
    from gmcrf.improve.findings import SHOWN, file_kind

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


def keywords(
    paths: tuple[str, ...], encoding: str, threads: int | None, quiet: bool, **settings: Any
) -> dict[str, Any]:
    """Check the arguments of `scoring_options` and --folds, and return them as the keywords of `gmcrf.improve`."""
    model, data = read_paths(paths, settings, encoding)
    given = {name: value for name, value in settings.items() if value is not None}
    return given | {"model": model, "X": data, "encoding": encoding, "n_jobs": threads, "verbose": not quiet}


def read_paths(paths: tuple[str, ...], settings: dict[str, Any], encoding: str) -> "tuple[CRF | None, Source]":
    """Open MODEL, which only cross-validation can do without, and return it with DATA."""
    from gmcrf.io.overwriting import MODEL
    from gmcrf.model.loading import load

    if len(paths) > 2:
        raise click.UsageError(f"Got unexpected extra argument ({paths[2]})")
    if not paths or (len(paths) == 1 and MODEL.recognises(paths[0])):
        raise click.UsageError("Missing argument 'DATA'.")
    if settings["folds"] is None:
        if len(paths) == 1:
            raise click.UsageError("give MODEL and DATA, or --folds N to cross-validate on DATA")
        if refused := [name for name in ("seed", "label", "inputs", "trust_columns") if settings[name] is not None]:
            raise click.UsageError(f"--{refused[0].replace('_', '-')} needs --folds")
    return load(paths[0], encoding=encoding) if len(paths) == 2 else None, options.source(paths[-1])
