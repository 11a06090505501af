"""When an objective's history says to stop."""

from statistics import fmean

from gmcrf.training.trainers import History

PERIOD = 10  # iterations over which progress is measured


def has_diverged(history: History) -> bool:
    """A likelihood cannot gain far more than the loss it starts with, and sound steps do not lose half their gain."""
    if len(history) <= PERIOD // 2:
        return False
    values = [entry["objective"] for entry in history]
    start, now, scale = values[0], values[-1], max(abs(values[0]), 1)
    if start > 0 and now < -0.1 * start:  # Bethe's estimate can start below zero, and then says nothing of this
        return True
    return now > (start + min(values)) / 2 + 0.01 * scale and (len(values) > PERIOD or now > start + scale)


def has_converged(history: History, period: int, tol: float, unit: float, exact: bool) -> bool:
    """Whether `period` iterations have gained less than the fraction `tol`."""
    window = 1 if exact else period  # an approximate objective jumps about, so its means are compared
    if len(history) < period + window or not tol:
        return False
    values = [entry["objective"] for entry in history[-period - window :]]
    before, now = fmean(values[:window]), fmean(values[-window:])
    return before - now < tol * max(abs(now), unit)
