"""Fits a cell model to a lab's reads, and notes all that the fit assumed and all that makes it doubtful.

The reads are a table with the columns ``level``, ``cell`` and ``siemens``, and perhaps ``time`` in seconds.
Its index holds each read's line in the lab's file.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from device_models.array_types import Floats
from device_models.measured import DOUBTFUL, FEWEST_CELLS, MeasuredCells, MeasuredLevel
from device_models.measured_fit import binned_times, fit_levels
from device_models.mixtures import are_separate, has_several_peaks, is_flat_and_wide
from xbarlab._base.errors import CampaignError
from xbarlab._base.listing import list_few
from xbarlab._readers.measurements import NO_COLUMN

_FEWEST_READS_FOR_STRAYS = 40
"""Among fewer reads, one of them often makes half of the variance by chance."""
_RARE_NEGATIVE_SHARE = 1e-3
_NORMAL_KURTOSIS = 3


class ReadsOrigin(Protocol):
    """What is known of where a table of reads came from, as a ``MeasurementReader`` knows it."""

    @property
    def notes(self) -> Sequence[str]:
        """What was assumed in reading it."""

    @property
    def summary(self) -> str:
        """A phrase that says how it was read."""

    @property
    def has_levels(self) -> bool:
        """Whether it says which level each read is of."""

    @property
    def guesses_levels(self) -> bool:
        """Whether its levels, or their absence, were guessed."""


def _state_columns(reads: pd.DataFrame) -> list[str]:
    """Return the columns that tell one state of the cells from another."""
    return ["level", "time"] if "time" in reads else ["level"]


def _cell_means_by_state(reads: pd.DataFrame) -> Iterator[tuple[str, Floats]]:
    """Yield the level and the cells' mean conductances of each state that has enough cells to fit."""
    columns = _state_columns(reads)
    means = reads.groupby([*columns, "cell"], observed=True)["siemens"].mean()
    for _, cells in means.groupby(level=columns, observed=True):
        if len(cells) >= FEWEST_CELLS:
            level = cells.index[0][0]
            yield level, cells.to_numpy()


def _mixture_doubts(reads: pd.DataFrame, reader: ReadsOrigin, file: str) -> Iterator[str]:
    """Yield a doubt if what is fitted as one level looks like several, or refuse it if it plainly is.

    A level is judged at one time and by its cells' means, since drift and repeats make groups too.
    """
    states = list(_cell_means_by_state(reads))
    if reader.has_levels and reads["level"].nunique() > 1:
        mixed = dict.fromkeys(repr(level) for level, siemens in states if has_several_peaks(siemens))
        if mixed:
            yield (
                f"the readings of level {list_few(list(mixed))} have several peaks, as a mixture of levels "
                "or of conditions has, but are fitted as one; check --level, or split the file"
            )
    elif reader.guesses_levels and any(are_separate(siemens) for _, siemens in states):
        raise CampaignError(
            f"{file}: its values fall into separate groups, as a mixture of several levels does, but nothing "
            "says which level each read is of; add a column for that, and name it with --level. "
            f"With --level {NO_COLUMN} they are fitted as one"
        )
    elif any(has_several_peaks(siemens) or is_flat_and_wide(siemens) for _, siemens in states):
        yield (
            "its values look like a mixture of several levels, but are fitted as one, whose mean and sigma "
            "then describe no real level; add a column that says each read's level, and name it with --level"
        )


def _negative_notes(reads: pd.DataFrame) -> Iterator[str]:
    """Yield a note of readings below zero. Noise makes a rare one, but many are a code for a failure."""
    lines = reads.index[reads["siemens"] < 0]
    if lines.size:
        note = f"readings below zero are fitted as they are: {lines.size:,}, the first on line {lines[0]}"
        is_common = lines.size > _RARE_NEGATIVE_SHARE * len(reads)
        yield DOUBTFUL + note if is_common else note


def _stray_lines(reads: pd.DataFrame, columns: list[str]) -> list[str]:
    """Return the lines whose reading alone makes most of the variance of rows that share these columns."""
    siemens = reads["siemens"].reset_index(drop=True)
    groups = [reads[column].to_numpy() for column in columns]
    squares = (siemens - siemens.groupby(groups).transform("mean")) ** 2
    squares_by_group = squares.groupby(groups)
    is_in_large_group = squares_by_group.transform("size") >= _FEWEST_READS_FOR_STRAYS
    dominates = 2 * squares > squares_by_group.transform("sum")
    return [str(line) for line in reads.index[is_in_large_group & dominates].unique()]


def _stray_notes(reads: pd.DataFrame) -> Iterator[str]:
    """Yield a note of a lone far reading. It may be a number in a footer, or one cell of a heavy tail."""
    lines = list_few(_stray_lines(reads, ["level"]))
    if lines:
        yield f"{DOUBTFUL}the reading on line {lines} alone makes most of its level's variance; check it"
    elif "time" in reads:
        lines = list_few(_stray_lines(reads, ["level", "time"]))
        if lines:
            yield f"the reading on line {lines} alone makes most of its level's variance at its time"


def _level_notes(levels: Sequence[MeasuredLevel]) -> Iterator[str]:
    too_small = [repr(level.name) for level in levels if not level.usable]
    if too_small:
        names = list_few(too_small)
        yield f"levels with under {FEWEST_CELLS} cells are not used, and may be misspelt: {names}"
    states = [state for level in levels for state in level.states]
    if not any(state.reads > state.cells for state in states):
        yield "no cell was read twice at one time, so all spread counts as fixed per chip"


def _read_noise_doubts(levels: Sequence[MeasuredLevel]) -> Iterator[str]:
    noisy = []
    for level in levels:
        if any(state.between_reads.sigma > state.between_cells.sigma for state in level.usable):
            noisy.append(repr(level.name))
    if noisy:
        yield (
            f"in level {list_few(noisy)}, a cell's reads differ more than the cells do, and that counts as "
            "read noise, which retries cure; if a cell was programmed again between its rows, "
            f"give --cell {NO_COLUMN}"
        )


def fit_cells(
    reader: ReadsOrigin, reads: pd.DataFrame, distribution: str | None, file: str, origin: str
) -> MeasuredCells:
    """Return the model of these reads, with its notes.

    Args:
        reader: The reader that gave the reads, which knows what it guessed.
        reads: If they have many different times, those are gathered into bins, in place.
        distribution: The family to fit, or None for the one that does best on held-out cells.
        file: The name of the lab's file, for errors.
        origin: Where the model says that it comes from.
    """
    notes = list(reader.notes)
    if "time" in reads:
        exact_times = reads["time"]
        reads["time"] = binned_times(exact_times.to_numpy())
        if not exact_times.equals(reads["time"]):
            notes.append("its many times are gathered by half decades")
    notes += _negative_notes(reads)
    notes += _stray_notes(reads)
    doubts = list(_mixture_doubts(reads, reader, file))

    levels = fit_levels(reads, distribution)
    if not any(level.usable for level in levels):
        raise CampaignError(
            f"{file}: no level of it has {FEWEST_CELLS} cells at one time, which a fit needs. It was read "
            f"{reader.summary}, with one read on each row"
        )
    notes += _level_notes(levels)
    doubts += _read_noise_doubts(levels)
    notes += [DOUBTFUL + doubt for doubt in doubts]
    return MeasuredCells(origin=origin, notes=tuple(dict.fromkeys(notes)), levels=tuple(levels))


def _excess_kurtosis(values: "pd.Series[float]") -> float:
    squares = (values.to_numpy() - values.mean()) ** 2
    if not squares.any():
        return np.nan
    return float(np.mean(squares**2) / squares.mean() ** 2 - _NORMAL_KURTOSIS)


def cell_table(model: MeasuredCells, reads: pd.DataFrame) -> pd.DataFrame:
    """Return cells.csv, with a row for each level and time."""
    kurtoses = reads.groupby(_state_columns(reads), observed=True)["siemens"].agg(_excess_kurtosis)
    rows = []
    for level in model.levels:
        for state in level.states:
            has_repeated_reads = state.reads > state.cells
            state_name = level.name if state.time is None else (level.name, state.time)
            family = state.between_cells.shape.family
            rows.append(
                {
                    "level": level.name,
                    "time_s": state.time,
                    "cells": state.cells,
                    "reads": state.reads,
                    "mean_siemens": state.mean,
                    "cell_sigma_siemens": state.between_cells.sigma,
                    "read_sigma_siemens": state.between_reads.sigma if has_repeated_reads else None,
                    "excess_kurtosis": kurtoses[state_name],
                    "law": family,
                    "gain_over_normal": state.between_cells.held_out.get(family),
                    "read_law": state.between_reads.shape.family if has_repeated_reads else None,
                }
            )
    return pd.DataFrame(rows)
