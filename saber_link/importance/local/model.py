"""The local model of one scenario, as the rest of the package uses it."""

import numpy as np

from device_models.array_types import Floats
from saber_link.importance.local.annealing import anneal, pilot
from saber_link.importance.local.builder import NetworkBuilder
from saber_link.importance.local.design import LocalDesign
from saber_link.importance.local.records import SOFTNESS, MoveKind, Stuck
from saber_link.importance.local.variables import rebuild
from saber_link.importance.tags import Kind, Scenario
from saber_link.schemes.decryption_terms import Coefficients

_PILOT_TRIES = 4
"""A pilot that is trapped starts again, until it has run so many times."""


def refined(schedule: Floats, factor: int) -> Floats:
    """Return a schedule with each step cut into so many."""
    steps = np.arange(len(schedule))
    fine_steps = np.linspace(0, steps[-1], factor * steps[-1] + 1)
    return np.column_stack([np.interp(fine_steps, steps, column) for column in schedule.T])


class LocalModel:
    """A scenario's network, with the names of what is in it."""

    def __init__(self, design: LocalDesign, scenario: Scenario) -> None:
        self.design = design
        self.scenario = scenario
        self.names = NetworkBuilder(design, scenario)
        self.network = self.names.network()

    def restart(self, rng: np.random.Generator) -> None:
        """Draw all variables as an ordinary trial would, with no penalty on anything."""
        network = self.network
        listed = self.names.variables
        urns = self.design.hardware.urns
        network.variables[:-1] = rng.standard_normal(listed.size)
        for ciphertext, kind in np.ndindex(listed.first_coefficient.shape):
            coefficients = network.variables[listed.coefficients(kind, ciphertext)]
            urn = urns.values[urns.starts[kind] : urns.starts[kind + 1]]
            coefficients[:] = urn[rng.integers(len(urn), size=len(coefficients))]

        faults = self.design.banks[0].circuits.faults
        for block in listed.blocks.values():
            if block.kind == MoveKind.STUCK:
                shares = (1 - faults.stuck_on - faults.stuck_off, faults.stuck_on, faults.stuck_off)
                network.variables[block.indices] = rng.choice(list(Stuck), block.size, p=shares)

        network.moves["credit"] = rng.random(len(network.moves))
        network.tempering[:] = 0
        network.tempering[SOFTNESS] = any(tag.kind == Kind.SUM for tag in self.scenario.tags)
        self.rebuild()

    def rebuild(self) -> None:
        """Bring the network up to date with its variables."""
        rebuild(self.design.hardware, self.network)

    @property
    def is_trapped(self) -> bool:
        """Whether a chain that has not reached its errors may be held back by a flip.

        A column with exactly half of its cells ON is not flipped, so a flipped one holds one ON cell fewer
        at most. An error may need that cell, and a chain that is far on cannot undo the flip.
        """
        lines = self.network.lines
        tags = self.network.tags
        is_full = lines["flipped"] & (2 * lines["on_cells"] + 2 == lines["group_rows"])
        return bool(is_full.any() and tags["score"].min() < 0 and Kind.SUM not in tags["kind"])

    def pilot(self, least_log_probability: float, rng: np.random.Generator) -> tuple[Floats, float]:
        """Return a schedule and a rough log of the scenario's probability, or give up below the least."""
        for _ in range(_PILOT_TRIES):
            self.restart(rng)
            schedule, log_probability = pilot(self.design.hardware, self.network, least_log_probability, rng)
            if log_probability >= least_log_probability or not self.is_trapped:
                break
        return schedule, log_probability

    def anneal(self, schedule: Floats, rng: np.random.Generator) -> float:
        """Draw variables under which the scenario is likely, and return an estimate of its log probability.

        That plus ``penalty`` is the log of the variables' weight. For any function of the variables, the mean
        of the weight times that function is its mean in ordinary trials.
        """
        self.restart(rng)
        return anneal(self.design.hardware, self.network, schedule, rng)

    @property
    def penalty(self) -> float:
        """How far the present variables are from the scenario's errors, in nats. It is 0 if all happen."""
        tags = self.network.tags
        return float(self.network.tempering[tags["kind"]] @ np.maximum(-tags["score"], 0))

    def coefficients(self, attempt: int) -> Coefficients:
        """Return the key, and the ciphertext of an attempt."""
        ciphertext = self.names.ciphertext_of_attempt[attempt]
        arrays = []
        for kind in range(len(Coefficients._fields)):
            values = self.network.variables[self.names.variables.coefficients(kind, ciphertext)]
            arrays.append(values.astype(np.int64).reshape(-1, self.design.sizes.degree))
        return Coefficients._make([*arrays[:-1], arrays[-1][0]])
