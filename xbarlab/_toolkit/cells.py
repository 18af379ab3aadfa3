"""Describes an RRAM cell by its keys or by measurements, and draws conductances from it."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from device_models.array_types import Floats
from device_models.measured import FEWEST_CELLS
from device_models.measured_fit import DISTRIBUTION_NAMES
from saber_link.chip.chip import draw_cell_errors
from saber_link.chip.circuits import Circuits
from xbarlab._analyses.cell_fit import fit_cells
from xbarlab._base.arguments import read_choice
from xbarlab._base.errors import CampaignError
from xbarlab._campaign.file import Campaign, read_campaign, with_keys
from xbarlab._hardware.sweep import only_point
from xbarlab._readers.cell_model import CELLS_FILE
from xbarlab._readers.text import DataFile
from xbarlab._toolkit.session import warn

_ORIGIN = "RramCell"
_CIRCUIT_KEY = re.compile(r"cell\.(selector|subcircuit|state|\w+\.)")
"""These keys choose a cell's netlist, which leaves the conductances that it is programmed to as they are."""
_MOST_SIEMENS = 0.1
"""No cell conducts more, so larger values are in some other unit."""


class _Arrays(NamedTuple):
    """The origin of reads that were given as one array for each level."""

    notes: tuple[str, ...] = ()
    summary: str = "from arrays"
    has_levels: bool = True
    guesses_levels: bool = False


def _reads_of_level(level: str, measurements: ArrayLike) -> pd.DataFrame:
    """Return a row for each read of an array of shape (cells,) or (cells, reads), indexed by its cell."""
    try:
        siemens = np.asarray(measurements, dtype=float)
    except (TypeError, ValueError):
        raise CampaignError(f"{level} must be an array of conductances, in siemens") from None
    if siemens.ndim not in (1, 2) or len(siemens) < FEWEST_CELLS or not siemens.size:
        raise CampaignError(
            f"{level} must have the shape (cells,) or (cells, reads), with at least {FEWEST_CELLS} cells, "
            f"and not {siemens.shape}"
        )
    if not np.isfinite(siemens).all():
        raise CampaignError(f"{level} has values that are not finite; leave those cells out")
    if not 0 < siemens.mean() < _MOST_SIEMENS:
        raise CampaignError(f"{level} has a mean of {siemens.mean():.3g}; give conductances in siemens")
    cells = np.repeat(np.arange(len(siemens)), siemens.size // len(siemens))
    return pd.DataFrame({"level": level, "cell": cells, "siemens": siemens.ravel()}, index=cells)


class RramCell:
    """A two-level RRAM cell, with its variation, its drift and its faults.

    Args:
        **keys: Any keys of a campaign's ``[cell]`` table, such as ``r_on`` and ``r_off`` in ohms, and
            ``programming_sigma`` and ``read_sigma`` as fractions of the conductance. Text may carry a unit.

    >>> cell = RramCell(r_on="500k", programming_sigma="3%")
    >>> siemens = cell.sample(100_000, seed=1)
    >>> print(f"{siemens.mean():.2e} S, with a sigma of {siemens.std() / siemens.mean():.1%}")
    2.00e-06 S, with a sigma of 3.0%
    """

    def __init__(self, **keys: object) -> None:
        self._keys = keys
        self._set_campaign(with_keys(read_campaign(None), {"cell": keys}, _ORIGIN))

    def _set_campaign(self, campaign: Campaign) -> None:
        self._campaign = campaign
        entries = {key: entry for key, entry in campaign.base.items() if not _CIRCUIT_KEY.match(key)}
        self._crossbar = only_point(replace(campaign, base=entries)).crossbar

    @classmethod
    def fit(
        cls, on: ArrayLike, off: ArrayLike | None = None, *, distribution: str | None = None, **keys: object
    ) -> Self:
        """Return the cell that has the means, the sigmas and the tails of some measurements.

        Args:
            on: The conductances of ON cells in siemens, shape (cells,). With the shape (cells, reads), the
                scatter between a cell's reads becomes its read noise.
            off: The same for OFF cells. Without it, they have ``r_off``, and vary by the same share.
            distribution: ``"normal"``, ``"johnson-su"`` or ``"sinh-arcsinh"``. By default it is the one that
                does best on cells that it was not fitted to.
            **keys: Further keys of ``[cell]``, such as ``per_bit`` or ``sigma_scale``.

        >>> rng = np.random.default_rng(0)
        >>> measured = rng.normal(20e-6, 1e-6, size=(500, 1)) + rng.normal(0, 0.2e-6, size=(500, 4))
        >>> levels = RramCell.fit(measured, r_off="1Meg").describe()
        >>> levels.loc["on", ["programming_sigma", "read_sigma"]].astype(float).round(2).tolist()
        [0.05, 0.01]
        """
        if distribution is not None:
            distribution = read_choice("distribution", distribution, DISTRIBUTION_NAMES)
        levels = {"on": on} if off is None else {"on": on, "off": off}
        reads = pd.concat(_reads_of_level(level, siemens) for level, siemens in levels.items())
        means = reads.groupby("level")["siemens"].mean()
        if means["on"] <= means.get("off", 0):
            raise CampaignError("the ON cells conduct no more than the OFF cells; give the ON cells first")
        model = fit_cells(_Arrays(), reads, distribution, _ORIGIN, origin=f"{len(reads):,} reads from arrays")
        warn(re.sub(r"on line (\d)", r"of cell \1", note) for note in model.notes)

        content = model.model_dump_json().encode()
        file = DataFile(Path(CELLS_FILE), content, hashlib.sha256(content).hexdigest())
        # The levels are named, since by default a level with few cells is passed over.
        named_levels = {f"{level}_level": level for level in levels}
        campaign = with_keys(read_campaign(None), {"cell": keys | named_levels}, _ORIGIN)
        cell = cls.__new__(cls)
        cell._keys = {"model": model.origin, **keys}
        cell._set_campaign(
            replace(
                campaign,
                base=campaign.base | {"cell.model": CELLS_FILE},
                files=campaign.files | {CELLS_FILE: file},
            )
        )
        return cell

    def sample(
        self,
        size: int | tuple[int, ...],
        *,
        on: ArrayLike = True,
        seed: int | np.random.Generator | None = None,
    ) -> Floats:
        """Program new cells, and return one read of each in siemens.

        Args:
            size: The shape of the result.
            on: Whether the cells are programmed ON. An array gives a pattern, and must broadcast to ``size``.
            seed: Fixes the draws.

        With ``per_bit`` above 1, each value is that of a bit's cells together.

        >>> RramCell(r_on="1Meg", r_off="100Meg").sample(3, on=[True, False, True]).round(10)
        array([1.e-06, 1.e-08, 1.e-06])
        """
        if not np.isin(np.asarray(on, dtype=object), [0, 1]).all():
            raise CampaignError("on must be True or False, or an array of them")
        try:
            pattern = np.broadcast_to(np.asarray(on, dtype=bool), size).copy()
        except TypeError:
            raise CampaignError(f"size must be a whole number or a tuple of them, and not {size!r}") from None
        except ValueError:
            raise CampaignError(f"on, of shape {np.shape(on)}, does not fill a size of {size!r}") from None
        rng = np.random.default_rng(seed)
        crossbar = self._crossbar
        cell = crossbar.cell
        fixed_errors, _ = draw_cell_errors(
            Circuits(cell, crossbar.programming, crossbar.faults), pattern, rng
        )
        read_errors = cell.reading(crossbar.noise.cells).draw(rng, pattern)
        return (cell.targets(pattern) * (1 + read_errors) + fixed_errors) / cell.r_on

    def describe(self) -> pd.DataFrame:
        """Return each level's conductance in siemens, and its relative sigmas before any verifying.

        >>> RramCell(r_on="100k", read_sigma="2%").describe().values[0].tolist()
        [1e-05, 0.0, 0.02, 'normal']
        """
        crossbar = self._crossbar
        cell = crossbar.cell
        columns = {
            "siemens": [1 / cell.r_on, 1 / cell.r_off],
            "programming_sigma": [crossbar.programming.on, crossbar.programming.off],
            "read_sigma": [crossbar.noise.cells.on, crossbar.noise.cells.off],
            "distribution": [cell.shapes.programming.family, cell.shapes.off_programming.family],
        }
        return pd.DataFrame(columns, index=["on", "off"])

    def __repr__(self) -> str:
        return f"RramCell({', '.join(f'{key}={value!r}' for key, value in self._keys.items())})"

    def _repr_html_(self) -> str:
        return self.describe().to_html(float_format="{:.4g}".format)
