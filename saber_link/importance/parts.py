"""Names the parts of a design among which a failure rate is shared out."""

from enum import StrEnum


class Part(StrEnum):
    """A source of error. The values stand in causes.csv."""

    PROGRAMMING = "cell programming"
    DRIFT = "drift"
    STUCK_CELLS = "stuck cells"
    SELECTORS = "selectors"
    READ_NOISE = "cell reads"
    IR_DROP = "IR drop and systematic errors"
    TIA_MISMATCH = "TIA mismatch"
    TIA_NOISE = "TIA and thermal noise"
    SAC_WEIGHTS = "SAC weights"
    SAC_MISMATCH = "SAC mismatch"
    SAC_NOISE = "SAC noise"
    ADC_MISMATCH = "ADC mismatch"
    ADC_NOISE = "ADC noise"
    ADC_ROUNDING = "ADC rounding"
    CLIPPING = "ADC clipping"
    SCHEME = "the scheme's own noise"
