"""Sets results/xcrypt-designs and results/xcrypt-figure-14 beside the figures of XCRYPT (Singh et al.).

It writes against-paper.csv into the first folder, and against-paper.png into the second.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import xbarlab
from saber_link.mapping.design import Operands
from saber_link.mapping.multipliers import MULTIPLIERS
from saber_link.mapping.plan import Product
from xbarlab._analyses.costs import costs_of
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.sweep import expand

SCRIPTS = Path(__file__).parent
DESIGNS, FIGURE = (SCRIPTS.parent / "results" / name for name in ("xcrypt-designs", "xcrypt-figure-14"))
QUANTITIES = ["latency_s", "energy_j", "computational_efficiency", "energy_efficiency"]
UNLISTED = ("tia", "sac", "digital", "flag")
READINGS = {"sigma = x": "#D55E00", "uniform within ±x": "#E69F00", "sigma = x/4.5": "#0072B2"}


def without_growth(values: dict[str, object]) -> dict[str, float]:
    """Costs as if sums of operands were no wider than the operands. No such product is right."""
    real = MULTIPLIERS[name := str(values.get("array.multiplier", "schoolbook"))]

    def narrow(operands: Operands) -> tuple[Product, ...]:
        (plain,) = MULTIPLIERS["schoolbook"](operands)
        sizes = {"key_bound": plain.key_bound, "cycles": plain.cycles, "modulus": plain.modulus}
        return tuple(replace(product, **sizes) for product in real(operands))

    MULTIPLIERS[f"narrow {name}"] = narrow
    return costs_of(Crossbar(values | {"array.multiplier": f"narrow {name}"}, {}))


def listed_parts_only(costs: dict[str, float]) -> list[float]:
    energy = costs["energy_j"] - sum(costs[f"{part}_energy_j"] for part in UNLISTED)
    area = costs["area_mm2"] - sum(costs[f"{part}_area_mm2"] for part in UNLISTED)
    return [costs["latency_s"], energy, 256e-9 / costs["latency_s"] / area, 256e-9 / energy]


def compare_designs() -> pd.DataFrame:
    ours = xbarlab.load(DESIGNS).costs.set_index("case")
    values = {point.case: point.values for point in expand(read_campaign(DESIGNS)).points}
    rows = []
    for case, paper in pd.read_csv(SCRIPTS / "xcrypt_figures.csv", comment="#", index_col="case").iterrows():
        for name, lean in zip(QUANTITIES, listed_parts_only(without_growth(values[case])), strict=True):
            row = {"case": case, "quantity": name, "paper": paper[name], "ours": ours.loc[case, name]}
            ratios = {"ratio": row["ours"] / paper[name], "lean": lean, "lean_ratio": lean / paper[name]}
            rows.append(row | ratios)
    return pd.DataFrame(rows).dropna()


def draw_case(ax: Axes, curves: pd.DataFrame, case: str, colour: str, label: str, **style: object) -> None:
    for retries, dashes in ((0, "-"), (3, ":")):
        rows = curves[(curves["case"] == case) & (curves["retries"] == retries)]
        x, failed = rows["cell.sigma_scale"], rows["failures"] > 0
        rates = rows["failure_rate"].where(failed)
        ax.plot(x, rates, dashes, color=colour, label=None if retries else label, **style)
        ax.vlines(x[failed], rows["ci_low"][failed], rows["ci_high"][failed], color=colour, alpha=0.4)
        if not retries:
            ax.plot(
                x[~failed], rows["ci_high"][~failed], "_", color=colour, markersize=style["markersize"] + 4
            )


def draw_figure_14() -> Figure:
    curves, figure = xbarlab.load(FIGURE).curves, Figure(figsize=(10.5, 7.4), layout="constrained")
    axes = figure.subplots(2, 3, sharex=True, sharey=True)
    for row, tia in zip(axes, ("2%", "no"), strict=True):
        for ax, design in zip(row, ("SAC-All", "Per column"), strict=False):
            for size, (reading, colour) in zip((8, 5.5, 3), READINGS.items(), strict=True):
                case = f"{design}, {reading}, {tia} TIA noise"
                draw_case(ax, curves, case, colour, reading, marker="o", markersize=size)
            ax.set_title(f"{design}, {tia} TIA noise", fontsize="medium")
        case = f"Reduced first, {tia.replace('2', '±2')} TIA noise"
        draw_case(
            row[2], curves, case, "#009E73", "uniform within ±x, reduced first", marker="s", markersize=3
        )
        row[2].set_title(f"Conjecture, no circuit: {case.partition(', ')[2]}", fontsize="medium")
        row[0].set(yscale="log", ylim=(3e-7, 2), ylabel="Failure rate")
    for ax in axes.flat:
        ax.plot([5, 6], [1e-6] * 2, "kv", label="the paper: no failure in a million")
        ax.plot(10, 0.23, "k*", markersize=10, label="the paper: 0.23")
        ax.grid(color="0.9")
    for ax in axes[1]:
        ax.set_xlabel('The paper\'s "cell variance" x (%)')
    entries = {
        text: line for ax in axes[0] for line, text in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=3, frameon=False)
    note = "Solid: no retry. Dotted: three retries. A dash is the 95% bound where none of a million failed."
    figure.supxlabel(note, fontsize="small", color="0.35")
    return figure


if __name__ == "__main__":
    compare_designs().to_csv(DESIGNS / "against-paper.csv", index=False, float_format="%.3g")
    draw_figure_14().savefig(FIGURE / "against-paper.png", dpi=150, metadata={"Software": None})
