"""Say where a sized design's energy goes, how far it is from the thermal limit, and what moves it most.

    python scripts/explain_energy.py FOLDER

The folder is one that ``xbarlab size`` wrote for a design with our integrator and behavioural comparators.
"""

import argparse
import math
import tempfile
import tomllib
import warnings
from pathlib import Path

import pandas as pd
import tomli_w
from scipy.constants import Boltzmann

import xbarlab
from xbarlab._base.values import read_temperature

WORSE = 1.1
"""Each assumption is made worse by this factor."""
COST_KEYS = ("wire_capacitance", "flip_flop_energy", "adder_energy", "gate_capacitance", "dac_power")
NANOJOULE = 1e-9


def energy_by_part(costs: pd.Series) -> pd.Series:
    """Return the nanojoules of each part of an operation, the largest first."""
    parts = costs.filter(regex=r"^(?!key_).+_energy_j$").astype(float) / NANOJOULE
    parts.index = parts.index.str.removesuffix("_energy_j")
    return parts[parts > 0].sort_values(ascending=False)


def thermal_limit(result: xbarlab.Result, temperature: float) -> float:
    """Return the joules that the cells of an operation must take, if their thermal noise is the only error.

    A cell of conductance G passes the charge V G t in a read, and adds 2 k T G t to the variance of the
    column's charge. Half of the connected ON cells are driven, so a mean count of n has 2 n of them. An error
    variance of s² counts then takes V² G t = 4 k T n / s² in each of the n cells.
    """
    mean_count = result.datasheet.query("quantity == 'mean read'")["value"].mean()
    cells = result.allocation.set_index("quantity").loc["cell variation"]
    allowed_variance = cells["allowed"] ** 2 / cells["variance_share"]
    joules_per_read = 4 * Boltzmann * temperature * mean_count**2 / allowed_variance
    return float(result.costs["reads"].item() * joules_per_read)


def worse_assumptions(campaign: dict) -> dict[str, dict[str, float]]:
    """Return the keys that make each assumption worse, while the design keeps about its failure rate."""
    noise = campaign["adc"]["comparator_noise"]
    changes = {
        "process.supply": {"process.supply": WORSE * campaign["process"]["supply"]},
        # A comparator's energy goes as the inverse of its noise squared.
        "the comparator's energy for its noise": {"adc.comparator_noise": noise / math.sqrt(WORSE)},
        "the highest array.read_voltage": {
            "array.read_voltage": campaign["array"]["read_voltage"] / WORSE,
            "adc.comparator_noise": noise / WORSE,
        },
    }
    for key in (*COST_KEYS, "leakage_power"):
        changes[f"cost.{key}"] = {f"cost.{key}": WORSE * campaign["cost"][key]}
    return changes


def energy_rises(folder: Path, campaign: dict) -> pd.Series:
    """Return the percent by which each worse assumption raises the energy, the largest first."""
    changes = {"as sized": {}} | worse_assumptions(campaign)
    cases = [{"name": name, **keys} for name, keys in changes.items()]
    with (
        tempfile.NamedTemporaryFile(dir=folder, suffix=".toml") as file,  # Its paths start at the folder.
        tempfile.TemporaryDirectory() as out,
    ):
        Path(file.name).write_text(tomli_w.dumps(campaign | {"case": cases}))
        quick_keys = {"model.kind": "regression", "model.samples": 200, "retry.max": 0}
        energies = xbarlab.cost(file.name, out=out, overrides=quick_keys).costs.set_index("case")["energy_j"]
    return (100 * (energies / energies["as sized"] - 1)).drop("as sized").sort_values(ascending=False)


def explain(folder: Path) -> None:
    """Print all three accounts of a folder's design."""
    result = xbarlab.load(folder)
    campaign = tomllib.loads((folder / "campaign.toml").read_text())
    costs = result.costs.iloc[0]
    print(f"Nanojoules of {costs['energy_j'] / NANOJOULE:.1f}:")
    print(energy_by_part(costs).round(1).to_string())
    print(f"\nA column's read takes {1e15 * costs['energy_j'] / costs['reads']:.0f} fJ, with all else.")

    limit = thermal_limit(result, read_temperature(campaign["process"]["temperature"]))
    print(f"The thermal limit is {1e12 * limit:.2g} pJ, or {costs['energy_j'] / limit:.0f} times less.")
    print(f"\nPercent more energy if an assumption is {WORSE - 1:.0%} worse:")
    print(energy_rises(folder, campaign).round(1).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore", xbarlab.CampaignWarning)  # `size` has given them.
    explain(parser.parse_args().folder)
