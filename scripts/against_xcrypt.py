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
from xbarlab._campaign.file import read_campaign
from xbarlab._hardware.crossbar import Crossbar
from xbarlab._hardware.crossbar_costs import costs_of
from xbarlab._hardware.sweep import expand
from xbarlab._views.figures.style import add_footnote
from xbarlab._views.labels import AMBER, BLUE, GREEN, ORANGE

PAPER_COSTS = Path(__file__).parent / "xcrypt_figures.csv"
RESULTS = Path(__file__).parents[1] / "results"
DESIGNS_FOLDER = RESULTS / "xcrypt-designs"
FIGURE_14_FOLDER = RESULTS / "xcrypt-figure-14"

UNLISTED_PARTS = ("tia", "sac", "digital", "flag")
"""The paper's Table II does not list these parts."""
MESSAGE_GIGABITS = 256e-9

READING_STYLES = {
    "sigma = x": (ORANGE, 8),
    "uniform within ±x": (AMBER, 5.5),
    "sigma = x/4.5": (BLUE, 3),
}
"""Each way to read the paper's "cell variance" x has a colour, and smaller markers than the one below."""


def costs_without_operand_growth(values: dict[str, object]) -> dict[str, float]:
    """Return a design's costs as if sums of operands were no wider than the operands.

    No such multiplier gives the right product.
    """
    name = str(values.get("array.multiplier", "schoolbook"))

    def narrow_products(operands: Operands) -> tuple[Product, ...]:
        (plain,) = MULTIPLIERS["schoolbook"](operands)
        return tuple(
            replace(product, key_bound=plain.key_bound, cycles=plain.cycles, modulus=plain.modulus)
            for product in MULTIPLIERS[name](operands)
        )

    narrow_name = f"narrow {name}"
    MULTIPLIERS[narrow_name] = narrow_products
    return costs_of(Crossbar(values | {"array.multiplier": narrow_name}, {}))


def lean_costs(values: dict[str, object]) -> dict[str, float]:
    """Return the paper's four quantities for a design, with no operand growth and only the listed parts."""
    costs = costs_without_operand_growth(values)
    latency = costs["latency_s"]
    energy = costs["energy_j"] - sum(costs[f"{part}_energy_j"] for part in UNLISTED_PARTS)
    area = costs["area_mm2"] - sum(costs[f"{part}_area_mm2"] for part in UNLISTED_PARTS)
    return {
        "latency_s": latency,
        "energy_j": energy,
        "computational_efficiency": MESSAGE_GIGABITS / latency / area,
        "energy_efficiency": MESSAGE_GIGABITS / energy,
    }


def compare_designs() -> pd.DataFrame:
    """Return a row for each cost that the paper gives, with our full and our lean count of it."""
    our_costs = xbarlab.load(DESIGNS_FOLDER).costs.set_index("case")
    paper_costs = pd.read_csv(PAPER_COSTS, comment="#", index_col="case")
    values_by_case = {point.case: point.values for point in expand(read_campaign(DESIGNS_FOLDER)).points}
    rows = []
    for case in paper_costs.index:
        for quantity, lean in lean_costs(values_by_case[case]).items():
            paper = paper_costs.loc[case, quantity]
            ours = our_costs.loc[case, quantity]
            rows.append(
                {
                    "case": case,
                    "quantity": quantity,
                    "paper": paper,
                    "ours": ours,
                    "ratio": ours / paper,
                    "lean": lean,
                    "lean_ratio": lean / paper,
                }
            )
    return pd.DataFrame(rows).dropna()


def draw_case(axes: Axes, case_rows: pd.DataFrame, label: str, colour: str, marker: str, size: float) -> None:
    """Draw one case's failure rates with no retry and with three."""
    for retries, dashes in ((0, "-"), (3, ":")):
        rows = case_rows[case_rows["retries"] == retries]
        x = rows["cell.sigma_scale"]
        failed = rows["failures"] > 0
        rates = rows["failure_rate"].where(failed)
        legend_label = None if retries else label
        axes.plot(x, rates, dashes, color=colour, label=legend_label, marker=marker, markersize=size)
        axes.vlines(x[failed], rows["ci_low"][failed], rows["ci_high"][failed], color=colour, alpha=0.4)
        if not retries:
            axes.plot(x[~failed], rows["ci_high"][~failed], "_", color=colour, markersize=size + 4)


def draw_readings(axes: Axes, curves: pd.DataFrame, design: str, tia_noise: str) -> None:
    """Draw one readout design under each reading of the paper's variance."""
    for reading, (colour, size) in READING_STYLES.items():
        case_rows = curves[curves["case"] == f"{design}, {reading}, {tia_noise} TIA noise"]
        draw_case(axes, case_rows, reading, colour, "o", size)
    axes.set_title(f"{design}, {tia_noise} TIA noise", fontsize="medium")


def draw_conjecture(axes: Axes, curves: pd.DataFrame, tia_noise: str) -> None:
    """Draw the conjecture, which adds the noise to a product that is already reduced."""
    case_rows = curves[curves["case"] == f"Reduced first, {tia_noise} TIA noise"]
    draw_case(axes, case_rows, "uniform within ±x, reduced first", GREEN, "s", 3)
    axes.set_title(f"Conjecture, no circuit: {tia_noise} TIA noise", fontsize="medium")


def draw_paper_claims(axes: Axes) -> None:
    """Mark the failure rates that the paper reports."""
    axes.plot([5, 6], [1e-6, 1e-6], "kv", label="the paper: no failure in a million")
    axes.plot(10, 0.23, "k*", markersize=10, label="the paper: 0.23")


def draw_figure_14() -> Figure:
    """Return our curves under the claims of the paper's Figure 14, with its TIA noise and without."""
    curves = xbarlab.load(FIGURE_14_FOLDER).curves
    figure = Figure(figsize=(10.5, 7.4), layout="constrained")
    grid = figure.subplots(2, 3, sharex=True, sharey=True)
    top_row, bottom_row = grid
    for row, tia_noise, uniform_tia_noise in ((top_row, "2%", "±2%"), (bottom_row, "no", "no")):
        draw_readings(row[0], curves, "SAC-All", tia_noise)
        draw_readings(row[1], curves, "Per column", tia_noise)
        draw_conjecture(row[2], curves, uniform_tia_noise)
        row[0].set(yscale="log", ylim=(3e-7, 2), ylabel="Failure rate")
    for axes in grid.flat:
        draw_paper_claims(axes)
        axes.grid(color="0.9")
    for axes in bottom_row:
        axes.set_xlabel('The paper\'s "cell variance" x (%)')

    lines_by_label = {}
    for axes in top_row:
        lines, labels = axes.get_legend_handles_labels()
        lines_by_label.update(zip(labels, lines, strict=True))
    figure.legend(
        lines_by_label.values(), lines_by_label.keys(), loc="outside upper center", ncols=3, frameon=False
    )
    note = "Solid: no retry. Dotted: three retries. A dash is the 95% bound where none of a million failed."
    add_footnote(figure, note)
    return figure


if __name__ == "__main__":
    compare_designs().to_csv(DESIGNS_FOLDER / "against-paper.csv", index=False, float_format="%.3g")
    draw_figure_14().savefig(FIGURE_14_FOLDER / "against-paper.png", dpi=150, metadata={"Software": None})
