"""The built-in transistors' model card, and the mismatch of transistors' thresholds."""

import math

_SHARED_PARAMETERS = (
    "level=54 version=4.8 toxe=1.2e-9 toxp=1e-9 toxm=1.2e-9 ndep=3e18 xj=1e-8 lint=2e-9 k1=0.4 k2=0 dvt0=1 "
    "dvt1=2 dsub=0.1 eta0=0.005 nfactor=1.8 voff=-0.13 rdsw=180 ua=6e-10 ub=1.2e-18 uc=0 pclm=0.1 "
    "pdiblc1=0.001 pdiblc2=0.001 cgso=1e-10 cgdo=1e-10 lpe0=0 pscbe1=2e9 pscbe2=1e-9"
)
CARD = (
    "* A BSIM4 card picked to behave like a 32 nm process at 1 V. It is not calibrated to any.",
    f".model built_in_n nmos {_SHARED_PARAMETERS} vth0=0.5 u0=0.04 vsat=1.5e5",
    f".model built_in_p pmos {_SHARED_PARAMETERS} vth0=-0.48 u0=0.009 vsat=1.2e5",
)
"""These netlist lines define the transistors of a campaign that names no library of its own."""


def threshold_sigma(coefficient: float, area: float) -> float:
    """Return the sigma of one transistor's threshold in volts, by Pelgrom's law.

    The law gives ``coefficient / sqrt(area)`` for the difference of two transistors, so one alone has
    ``coefficient / sqrt(2 * area)``.

    Args:
        coefficient: Pelgrom's coefficient, in volt metres.
        area: The gate's width times its length, in square metres.
    """
    return coefficient / math.sqrt(2 * area)
