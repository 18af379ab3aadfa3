"""The likely physical cause when a block's model fits its samples badly."""

from matplotlib.ticker import EngFormatter

from xbarlab._hardware.blocks.job import AdcJob, AmplifierJob, CharacterizationJob, ColumnJob

_NOTABLE_DROP = 0.02
_LARGE_SIGMA = 0.2


def _ohms(resistance: float) -> str:
    return str(EngFormatter("Ω")(float(f"{resistance:.3g}")))


def _of_column(job: ColumnJob) -> str:
    circuit = job.bench.circuit
    r_on = job.bench.cell.r_on
    columns = job.design.columns
    bit_line = circuit.rows * circuit.bit_line_resistance
    word_line = columns * circuit.word_line_resistance + circuit.driver_resistance
    # A quarter of a bit line's cells conduct and half of a word line's, on average through a third of it.
    drop = (bit_line * job.design.rows_per_read / 4 + word_line * columns / 2) / (3 * r_on)
    if drop > _NOTABLE_DROP:
        return (
            f"the IR drop along {_ohms(bit_line)} of bit line and {_ohms(word_line)} of word line, with ON "
            f"cells of {_ohms(r_on)}: raise cell.r_on, or lower array.wire_resistance or the array's size"
        )
    if circuit.selector:
        return f"the voltage across {circuit.selector.name}, which bends the cells' currents"
    if circuit.nonlinearity:
        return "cell.nonlinearity, which bends the cells' currents"
    if job.bench.sigma_limit.on > _LARGE_SIGMA:
        return "the cells' large sigma, which takes some of them to zero conductance"
    return "the IR drop, which changes with the pattern"


def likely_cause(job: CharacterizationJob) -> str:
    """Return a phrase that names it, and what to look at or change."""
    if isinstance(job, ColumnJob):
        return _of_column(job)
    if isinstance(job, AmplifierJob):
        return (
            "an amplifier that clips, settles slowly or has too little loop gain for its load: "
            "`xbarlab characterize` shows which"
        )
    if isinstance(job, AdcJob):
        return "a DAC or a comparator that does not settle within adc.bit_time"
    return "a gate that barely switches within gate.cycle_time at this gate.voltage"
