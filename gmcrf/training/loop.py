"""Runs an optimiser: when to stop, which weights to keep, and what to tell the user meanwhile."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from gmcrf.data.arrays import Array
from gmcrf.display.console import is_terminal, log
from gmcrf.training.stopping import PERIOD
from gmcrf.training.trainers import History, Optimiser


class Limits(NamedTuple):
    """When to stop. With `patience`, it is that many iterations after the best dev score, whose weights are kept."""

    max_iter: int
    at_limit: str
    tol: float
    patience: int | None


class Outcome(NamedTuple):
    stop: str  # "converged", "finished", "early", "max_iter", "stalled", "diverged" or "interrupted"
    history: History
    kept: int  # the iteration that the weights are from
    weights: Array


class RunState(NamedTuple):
    history: History
    best: tuple[int, Array] | None  # the iteration with the best dev score, and its weights


class Journal:
    """Where a run keeps its progress. This one keeps nothing; see `Checkpoint`."""

    def resume(self, optimiser: Optimiser) -> RunState:
        """Restore the optimiser, and return the progress before the iterate that it will give first."""
        return RunState([], None)

    def record(self, optimiser: Optimiser, progress: RunState, is_last: bool) -> None:
        """Take note of the latest iterate."""

    def check_dev(self, score: float) -> None:
        """Refuse a development score that shows the data to have changed since the run was saved."""

    def seconds(self) -> float:
        """How long the run had taken when it was saved."""
        return 0.0


class Monitor(NamedTuple):
    """What looks at each iterate."""

    dev_score: Callable[[Array], float] | None
    verbose: bool
    ends: Callable[[History], bool]  # the user's say, which comes before the optimiser's
    journal: Journal = Journal()


def train(optimiser: Optimiser, limits: Limits, monitor: Monitor) -> Outcome:
    """Iterate until the user, the optimiser or a limit says to stop."""
    dev_score, verbose, ends, journal = monitor
    history, best = journal.resume(optimiser)
    began = time.perf_counter() - journal.seconds()
    try:
        with _progress(verbose) as show:
            for number, iterate in enumerate(optimiser.iterates(), len(history)):
                entry = {"iteration": number, **iterate._asdict(), "seconds": time.perf_counter() - began}
                entry |= optimiser.notes()
                history.append(entry)
                if dev_score is not None:
                    entry["dev"] = dev_score(weights := optimiser.weights())
                    if limits.patience:
                        journal.check_dev(entry["dev"])
                    if limits.patience and number and (best is None or entry["dev"] >= history[best[0]]["dev"]):
                        best = number, weights
                show(entry)
                stop = "finished" if ends(history) else optimiser.verdict(history, limits.tol, ended=False)
                stop = stop or _limit_reached(history, limits)
                journal.record(optimiser, RunState(history, best), is_last=bool(stop))
                if stop:
                    break
            else:
                stop = optimiser.verdict(history, limits.tol, ended=True)
    except KeyboardInterrupt:
        if len(history) < 2:
            raise
        stop = "interrupted"
    assert stop is not None
    kept, weights = best or (len(history) - 1, optimiser.weights())
    return Outcome(stop, history, kept, optimiser.finish(weights))


def _limit_reached(history: History, limits: Limits) -> str | None:
    number = len(history) - 1
    if limits.patience and number:
        start, *scores = (entry["dev"] for entry in history)
        record = max(scores)
        # The first iterations often find no span at all, and are no reason to give up.
        ties = [i for i, score in enumerate(scores, 1) if score == record]
        if number - ties[-1 if record <= start else 0] >= limits.patience:
            return "early"
    return limits.at_limit if number >= limits.max_iter else None


@contextmanager
def _progress(verbose: bool) -> Iterator[Callable[[dict[str, Any]], None]]:
    """A bar on a terminal, and a line every ten iterations in a log, or every one if they are slow."""
    if not verbose:
        yield lambda entry: None
    elif not is_terminal(sys.stderr):
        yield _log_iteration
    else:
        from tqdm import tqdm  # it carries on by itself if the terminal hangs up

        with tqdm(file=sys.stderr, bar_format="training: iteration {n} [{elapsed}, {rate_fmt}]{postfix}") as bar:

            def show(entry: dict[str, Any]) -> None:
                bar.set_postfix_str(_status(entry), refresh=False)
                bar.update(entry["iteration"] - bar.n)

            yield show


def _log_iteration(entry: dict[str, Any]) -> None:
    if entry["iteration"] % PERIOD == 0 or entry["seconds"] > 3 * entry["iteration"]:
        log(f"iteration {entry['iteration']}: {_status(entry)}")


def _status(entry: dict[str, Any]) -> str:
    dev = f", dev {entry['dev']:.4f}" if "dev" in entry else ""
    gap = f", gap {entry['gap']:.2f}" if "gap" in entry else ""
    return f"objective {entry['objective']:.2f}{gap}, {entry['active']:,} active weights{dev}"
