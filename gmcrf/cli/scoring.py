"""The command that scores a model, and the options that it shares with those that list mistakes."""

from typing import TYPE_CHECKING, Any

import click

from gmcrf.cli import options

if TYPE_CHECKING:
    from gmcrf.io.files import Source
    from gmcrf.model.crf import CRF

FOLDS = click.IntRange(2)

scoring_options = options.together(
    click.argument("paths", nargs=-1, metavar="[MODEL] DATA"),
    click.option("--seed", type=click.IntRange(0), metavar="N", help="Decides the folds.  [default: 0]"),
    click.option("--strict", is_flag=True, help="Discard ill-formed spans, as seqeval's strict mode does."),
    click.option("--background", metavar="LABEL", help="The plain tag that precision, recall and F1 leave out."),
    click.option("--label", metavar="COLUMN", help="With folds: the column of labels, as for train."),
    click.option("--inputs", metavar="COLUMNS", help="With folds: the columns of inputs, as for train."),
    options.trust_columns,
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
    options.for_labelled_data,
)


@click.command("eval")
@click.option("--confusion", is_flag=True, help="Also show what was taken for what.")
@click.option("--folds", type=FOLDS, metavar="N", help="Cross-validate a tagger on DATA, by document.")
@options.threshold
@scoring_options
def evaluate(confusion: bool, threshold: float | None, as_json: bool, **settings: Any) -> None:
    """Score a model against the gold labels of DATA.

    With --folds, the recipe of MODEL is trained afresh for each fold; without a MODEL, that of train.
    """
    if settings["folds"] is None:
        from gmcrf.metrics.tags import report

        scores = _score(threshold=threshold, **settings)
    elif threshold:
        raise click.UsageError("--threshold belongs to one model's probabilities, but --folds trains new models")
    else:
        from gmcrf.improve.folds import cross_validate, report

        scores = cross_validate(**keywords(**settings))
    options.show(scores if as_json else report(scores, confusion))


def _score(paths: tuple[str, ...], encoding: str, threads: int | None, quiet: bool, **settings: Any) -> dict[str, Any]:
    from gmcrf.tasks import commands

    crf, source = _read_paths(paths, settings, encoding)
    assert crf is not None
    return commands.evaluate(crf.set_params(n_jobs=threads), source, **settings, **options.given_encoding(encoding))


def keywords(
    paths: tuple[str, ...], encoding: str, threads: int | None, quiet: bool, **settings: Any
) -> dict[str, Any]:
    """Check the arguments of `scoring_options` and --folds, and return them as the keywords of `gmcrf.improve`."""
    model, data = _read_paths(paths, settings, encoding)
    given = {name: value for name, value in settings.items() if value is not None}
    return given | {"model": model, "X": data, "encoding": encoding, "n_jobs": threads, "verbose": not quiet}


def _read_paths(paths: tuple[str, ...], settings: dict[str, Any], encoding: str) -> "tuple[CRF | None, Source]":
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
