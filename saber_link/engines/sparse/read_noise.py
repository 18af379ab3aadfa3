"""The noise of the reads that are worked out in full.

Thinning draws one normal for all of a read's noise. Where the cells' noise is not normal, that draw is shared
out among the independent sources, and each level's part is then moved to the same quantile of its true sum.
"""

import numpy as np

from device_models.array_types import Floats
from device_models.cell import CellSigmas
from device_models.sums import largest_departures, scaled_sums, sum_table
from saber_link.chip.circuits import Circuits, ReadNoise
from saber_link.engines.sparse.lazy_chips import ReadLevels, VarianceParts
from saber_link.mapping.plan import Bank
from saber_link.numerics.random_streams import Seeds, normals


def noise_sigmas(noise: ReadNoise) -> Floats:
    """Return the relative read sigmas of ON cells, OFF cells and the TIA as an array."""
    return np.array([noise.cells.on, noise.cells.off, noise.tia])


def total_variance(parts: VarianceParts, sigmas: Floats, circuits: Circuits) -> Floats:
    """Return the variance of reads' noise, with that of the converter.

    ``sigmas`` is what ``noise_sigmas`` returns, or a row of that for each read.
    """
    on_variance, off_variance, tia_variance = sigmas.T**2
    before_tia = parts.circuits + on_variance * parts.on_cells + off_variance * parts.off_cells
    variance = before_tia * (1 + tia_variance) + tia_variance * parts.tia
    adc = circuits.adc
    if adc is None:
        return variance
    return variance + adc.noise_variance


def _most_cells(bank: Bank) -> tuple[int, int]:
    """Return the most ON cells and the most OFF cells that a read can have."""
    return int(bank.layout.max_counts.max()), int(bank.layout.heights.max())


def noise_departures(bank: Bank, circuits: Circuits, noise: ReadNoise) -> Floats:
    """Return, for each count, how far a perfect read's noise can be from the normal that stands for it."""
    most_on, most_off = _most_cells(bank)
    on_error, off_error = circuits.cell.reading(noise.cells)
    departures = np.zeros(most_on + 1)
    if not on_error.is_normal:
        departures += largest_departures(on_error, most_on)
    if circuits.cell.leak and not off_error.is_normal:
        departures += circuits.cell.leak * largest_departures(off_error, most_off).max()
    return departures


def read_noise(
    bank: Bank, circuits: Circuits, sensed: ReadLevels, sigmas: Floats, total_normals: Floats, seeds: Seeds
) -> Floats:
    """Return the noise of some reads, in codes.

    Args:
        bank: Their bank.
        circuits: Its circuits.
        sensed: The reads without noise.
        sigmas: A row of ``noise_sigmas`` for each read.
        total_normals: The normal that thinning drew for each.
        seeds: A seed for each, for sharing that normal out.
    """
    rms_noise = np.sqrt(total_variance(sensed.variances, sigmas, circuits))
    noise = rms_noise * total_normals
    if circuits.cell.reading(CellSigmas(*sigmas[:, :2].max(axis=0))).are_normal:
        return noise

    # The sources are the ON cells, the OFF cells and all else. Their shares make a unit vector.
    unit_rms = np.sqrt([sensed.variances.on_cells, sensed.variances.off_cells])
    cell_shares = unit_rms * sigmas[:, :2].T / np.maximum(rms_noise, np.finfo(float).tiny)
    other_share = np.sqrt(np.maximum(1 - (cell_shares**2).sum(axis=0), 0))
    shares = np.vstack([cell_shares, other_share])
    # Given their weighted sum, normals are independent ones that are shifted along the weights.
    source_normals = normals(seeds, len(shares)).T
    source_normals = source_normals + shares * (total_normals - (shares * source_normals).sum(axis=0))

    for level, counts in enumerate((sensed.count, sensed.off_count)):
        for sigma in np.unique(sigmas[:, level]).tolist():
            error = circuits.cell.reading(CellSigmas(sigma, sigma))[level]
            if not error.is_normal and unit_rms[level].any():
                reads = np.flatnonzero(sigmas[:, level] == sigma)
                level_normals = source_normals[level, reads].astype(np.float32)
                sums = scaled_sums(sum_table(error, _most_cells(bank)[level]), counts[reads], level_normals)
                noise[reads] += unit_rms[level, reads] * (sums - sigma * level_normals)
    return noise
