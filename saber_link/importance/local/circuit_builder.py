"""Builds a scenario's circuits from the read plan, from each conversion back to the cells that it reads.

Whatever several conversions have in common, such as a line or a converter, is made only once. That is all
that makes attempts fail together.
"""

from collections import defaultdict
from collections.abc import Sequence

from error_models.amplifier import AmplifierModel, AnyAmplifier
from saber_link.importance.local.design import LocalDesign
from saber_link.importance.local.hardware import CoveredConverter, Fields, drawn_devices
from saber_link.importance.local.move_rates import (
    Rates,
)
from saber_link.importance.local.records import ABSENT, MoveKind, NodeKind
from saber_link.importance.local.sites import LineSite, Place, ReadSite
from saber_link.importance.local.variable_list import Name, VariableList
from saber_link.importance.parts import Part
from saber_link.importance.tags import Scenario
from saber_link.schemes.operations import POLICIES


class CircuitBuilder:
    """Collects the nodes and variables of the conversions that are added to it.

    Attributes:
        variables: The scenario's variables.
        lines: The index of each line.
        reads: The index of each read's record.
        conversions: The place and the conversion of each conversion's record.
    """

    def __init__(self, design: LocalDesign, scenario: Scenario) -> None:
        self._design = design
        self._scenario = scenario
        policy = POLICIES[design.experiment.policy]
        attempts = len(scenario.rotations)
        self.ciphertext_of_attempt = list(range(attempts)) if policy.resends else [0] * attempts
        self.input_of_attempt = list(range(attempts)) if policy.changes_input else [0] * attempts
        self.variables = VariableList(design.sizes, max(self.ciphertext_of_attempt) + 1)
        self.lines: dict[LineSite, int] = {}
        self.reads: dict[ReadSite, int] = {}
        self.conversions: list[tuple[Place, int]] = []

        self._nodes: list[Fields] = []
        self._users: list[list[int]] = []
        self._inputs: list[Fields] = []
        self._items: dict[NodeKind, list[Fields]] = defaultdict(list)
        self._shared_nodes: dict[Name, int] = {}
        self._line_fields: list[Fields] = []
        self._key_rates: dict[LineSite, float] = defaultdict(float)
        self._operand_rates: dict[tuple[int, int, int, int], float] = defaultdict(float)

    def _add_node(self, kind: NodeKind, fields: Fields, sources: Sequence[int] = ()) -> int:
        """Add a node and its record, and return the node's index."""
        node = len(self._nodes)
        self._nodes.append({"kind": kind, "item": len(self._items[kind]), "tag": ABSENT})
        self._items[kind].append(fields)
        self._users.append([])
        for source in sources:
            self._users[source].append(node)
        return node

    def _fields_of(self, node: int) -> Fields:
        return self._items[self._nodes[node]["kind"]][self._nodes[node]["item"]]

    def _normals(self, name: Name, part: Part, rate: float, user: int, size: int = 1) -> int:
        """Return the first of some normals that a node reads."""
        block = self.variables.add(name, part, rate, size)
        block.users.append(user)
        return block.first

    def _set_inputs(self, node: int, inputs: list[Fields]) -> None:
        self._nodes[node] |= {"first_input": len(self._inputs), "end_input": len(self._inputs) + len(inputs)}
        self._inputs += inputs

    def _add_amplifier(
        self, name: Name, part: Part, model: AnyAmplifier, fields: Fields, rates: Rates
    ) -> int:
        """Add a TIA or a SAC's amplifier with its own trim, and return its node."""
        node = self._add_node(NodeKind.AMPLIFIER, fields)
        fields |= {"node": node, "first_variable": ABSENT}
        if isinstance(model, AmplifierModel):
            fields["first_variable"] = self._normals(name, part, rates.circuit / 4, node, size=3)
        return node

    def _add_cell_variables(self, site: LineSite, rows: int, rates: Rates) -> Fields:
        """Add the variables behind a line's fixed errors, and return where each kind starts."""
        circuits = self._design.banks[site.bank].circuits
        faults = circuits.faults
        devices = drawn_devices(circuits)
        kinds = [
            ("programming", circuits.programming, Part.PROGRAMMING, MoveKind.CELL, devices),
            ("drift", faults.age > 1 and faults.drift_sigma, Part.DRIFT, MoveKind.CELL, devices),
            ("stuck", faults.stuck_on or faults.stuck_off, Part.STUCK_CELLS, MoveKind.STUCK, devices),
            ("selector", circuits.column.selector_sigma, Part.SELECTORS, MoveKind.CELL, 1),
        ]
        fields = {}
        for name, varies, part, kind, per_row in kinds:
            fields[f"first_{name}"] = ABSENT
            if varies:
                block = self.variables.add(
                    (name, site),
                    part,
                    rates.cell,
                    rows * per_row,
                    kind,
                    self.lines[site],
                    per_row,
                    rates.rows_per_move,
                )
                fields[f"first_{name}"] = block.first
        return fields

    def _line(self, site: LineSite, rates: Rates) -> int:
        """Return the index of a line, and have its variables moved at least at these rates."""
        bank = self._design.banks[site.bank]
        rows = bank.plan.layout.groups[site.group]
        is_new = site not in self.lines
        self.lines.setdefault(site, len(self.lines))
        cell_fields = self._add_cell_variables(site, rows.stop - rows.start, rates)
        self._key_rates[site] = max(self._key_rates[site], rates.key)
        if is_new:
            tia_fields = bank.tia_fields | {"model": self._design.hardware.banks[site.bank]["tia"]}
            # All groups of a column have the same TIA.
            tia_name = ("TIA", site._replace(group=0))
            tia = self._add_amplifier(tia_name, Part.TIA_MISMATCH, bank.circuits.tia, tia_fields, rates)
            fields = {
                "first_row": rows.start,
                "group_rows": rows.stop - rows.start,
                "amplifier": self._nodes[tia]["item"],
            }
            fields |= {name: getattr(site, name) for name in ("bank", "block", "column", "is_reference")}
            fields["output"], fields["bit_slice"] = divmod(site.column, bank.plan.layout.bit_slices)
            self._line_fields.append(fields | cell_fields)
        return self.lines[site]

    def _add_read_noise(self, site: ReadSite, node: int, rates: Rates) -> Fields:
        """Add the variables of a read, and return where each is."""
        bank = self._design.banks[site.line.bank]
        noise = self._design.noise
        read_errors = bank.circuits.cell.reading(noise.cells)
        fields = dict.fromkeys(("residual", "cell_noise", "circuit_noise", "first_cell_noise"), ABSENT)
        if bank.circuits.column.residual_variance:
            name: Name = ("residual", site.line, site.cycle, self.input_of_attempt[site.attempt])
            fields["residual"] = self._normals(name, Part.IR_DROP, rates.circuit / 4, node)
        if any(error.sigma and error.is_normal for error in read_errors):
            fields["cell_noise"] = self._normals(("cell noise", site), Part.READ_NOISE, rates.circuit, node)
        if bank.is_fitted or noise.tia:
            fields["circuit_noise"] = self._normals(("TIA noise", site), Part.TIA_NOISE, rates.circuit, node)
        if not read_errors.are_normal:
            devices = bank.circuits.cell.devices
            size = devices * self._line_fields[self.lines[site.line]]["group_rows"]
            name = ("device noise", site)
            block = self.variables.add(
                name,
                Part.READ_NOISE,
                rates.cell,
                size,
                MoveKind.CELL_NOISE,
                self.reads[site],
                devices,
                rates.rows_per_move,
            )
            fields["first_cell_noise"] = block.first
        return fields

    def _read(self, site: ReadSite, rates: Rates, reference: int = ABSENT) -> int:
        """Return the node of a read."""
        if site in self._shared_nodes:
            return self._shared_nodes[site]
        line = self._line(site.line, rates)
        drive = (site.attempt, site.line.bank, site.line.block, site.line.group)
        self._operand_rates[drive] = max(self._operand_rates[drive], rates.operand)

        sources = [self._items[NodeKind.AMPLIFIER][self._line_fields[line]["amplifier"]]["node"]]
        if reference != ABSENT:
            sources.append(reference)
        fields = {"line": line, "attempt": site.attempt, "cycle": site.cycle, "reference": reference}
        self.reads[site] = len(self.reads)
        node = self._shared_nodes[site] = self._add_node(NodeKind.READ, fields, sources)
        fields |= {"node": node} | self._add_read_noise(site, node, rates)
        return node

    def _planned_read(self, place: Place, read: int, rates: Rates) -> int:
        """Return the node of one of a plan's reads, less that of any reference column."""
        bank = self._design.banks[place.bank]
        layout = bank.plan.layout
        reads = bank.plan.reads
        block, group, cycle = int(reads.block[read]), int(reads.group[read]), int(reads.cycle[read])
        column = place.column * layout.bit_slices + int(reads.bit_slice[read])
        line = LineSite(place.bank, int(reads.copy_of_cycle[cycle]), block, group, column, is_reference=False)
        site = ReadSite(line, cycle, place.attempt, place.ballot, position=(read, place.column))

        reference = ABSENT
        if bank.circuits.calibration == "reference":
            array = column // layout.columns
            reference_line = line._replace(column=array, is_reference=True)
            reference = self._read(
                site._replace(line=reference_line, position=(block, group, cycle, array)), rates
            )
        return self._read(site, rates, reference)

    def _sac_amplifier(self, place: Place, round_index: int, index: int, rates: Rates) -> int:
        """Return the node of the amplifier that makes one of a round's sums, trimmed for that sum."""
        name = ("trim", place.bank, place.column, round_index, index)
        if name not in self._shared_nodes:
            bank = self._design.banks[place.bank]
            sacs = bank.sacs[round_index]
            load = sacs.load[index, 0]
            fields = bank.sac_fields[round_index] | {
                "typical": sacs.typical[index, 0],
                "rest_load": load,
                "driven_load": load,
            }
            fields["model"] = self._design.hardware.banks[place.bank]["tia"] + 1 + round_index
            instance = ("SAC", place.bank, round_index, int(sacs.plan.instance[index]), place.column)
            self._shared_nodes[name] = self._add_amplifier(
                instance, Part.SAC_MISMATCH, sacs.model, fields, rates
            )
        return self._shared_nodes[name]

    def _weight_error(self, place: Place, round_index: int, term: int, node: int, rates: Rates) -> int:
        """Return the variable behind the error of a term's weight. A buffer's is new in every pass."""
        bank = self._design.banks[place.bank]
        if not bank.circuits.sac_weight_sigma:
            return ABSENT
        sums = bank.plan.rounds[round_index]
        name: Name = ("weight", place.bank, round_index, int(sums.cell[term]), place.column)
        if sums.rewritten:
            name = ("buffer", place, round_index, int(sums.source[term]))
        return self._normals(name, Part.SAC_WEIGHTS, rates.circuit, node)

    def _analog_node(self, place: Place, stage: int, index: int, gain: float, rates: Rates) -> int:
        """Return a node of an analog stage. ``gain`` is its factor, over the tag's largest on a read."""
        bank = self._design.banks[place.bank]
        own_rates = rates.scaled(gain * bank.largest_gains[stage][index])
        if stage == 0:
            return self._planned_read(place, index, own_rates)
        if (place, stage, index) in self._shared_nodes:
            return self._shared_nodes[place, stage, index]

        round_index = stage - 1
        sums = bank.plan.rounds[round_index]
        end = sums.starts[index + 1] if index + 1 < len(sums.starts) else len(sums.source)
        terms = range(sums.starts[index], end)
        gains = [gain * abs(sums.weight[term]) for term in terms]
        sources = [
            self._analog_node(place, round_index, int(sums.source[term]), term_gain, rates)
            for term, term_gain in zip(terms, gains, strict=True)
        ]
        amplifier = self._sac_amplifier(place, round_index, index, own_rates)
        noise_sigma = bank.sacs[round_index].noise_sigma[index, 0]
        fields = {"amplifier": self._nodes[amplifier]["item"], "noise_sigma": noise_sigma}
        fields |= {"noise": ABSENT, "relative_noise": ABSENT}
        node = self._shared_nodes[place, stage, index] = self._add_node(
            NodeKind.SUM, fields, [amplifier, *sources]
        )

        if noise_sigma:
            fields["noise"] = self._normals(
                ("SAC noise", place, round_index, index), Part.SAC_NOISE, own_rates.circuit, node
            )
        if self._design.noise.tia and stage < len(bank.plan.rounds):
            name = ("relative noise", place, round_index, index)
            fields["relative_noise"] = self._normals(name, Part.TIA_NOISE, own_rates.circuit, node)
        inputs = []
        for term, term_gain, source in zip(terms, gains, sources, strict=True):
            term_rates = rates.scaled(term_gain * bank.largest_gains[round_index][sums.source[term]])
            error = self._weight_error(place, round_index, term, node, term_rates)
            inputs.append({"node": source, "weight": sums.weight[term], "error": error})
        self._set_inputs(node, inputs)
        return node

    def _converter(self, place: Place, conversion: int, adc: CoveredConverter, rates: Rates) -> int:
        """Return the node of the converter that makes a conversion."""
        plan = self._design.banks[place.bank].plan.conversions
        name = ("ADC", place.bank, int(plan.adc[plan.route[conversion], place.column]))
        if name not in self._shared_nodes:
            fields = {"bank": place.bank, "parameters": adc.freedom - adc.bits - 1}
            node = self._shared_nodes[name] = self._add_node(NodeKind.CONVERTER, fields)
            fields["first_variable"] = self._normals(
                name, Part.ADC_MISMATCH, rates.circuit / 4, node, adc.freedom
            )
        return self._shared_nodes[name]

    def _add_ballot(self, place: Place, conversion: int, fields: Fields, gain: float, rates: Rates) -> int:
        """Add one pass of a conversion, and return its node."""
        bank = self._design.banks[place.bank]
        stage = len(bank.plan.rounds)
        source = self._analog_node(place, stage, conversion, gain, rates)
        fields = fields | {"bank": place.bank, "source": source, "converter": ABSENT}
        fields["line"] = ABSENT if stage else self._fields_of(source)["line"]
        self.conversions.append((place, conversion))
        adc = bank.circuits.adc
        if not isinstance(adc, CoveredConverter):
            return self._add_node(NodeKind.CONVERSION, fields, [source])

        rates = rates.scaled(gain * bank.largest_gains[stage][conversion])
        converter = self._converter(place, conversion, adc, rates)
        node = self._add_node(NodeKind.CONVERSION, fields, [source, converter])
        fields["converter"] = self._nodes[converter]["item"]
        name = ("ADC noise", place, conversion)
        fields["first_noise"] = self._normals(
            name, Part.ADC_NOISE, rates.circuit / 4, node, 1 + adc.decisions
        )
        return node
