"""Lists the quantities that each analog block's data sheet can have, so that a spec is checked at once."""

_OF_DEVICES = {"gate area": "µm²", "gate width": "µm", "total capacitance": "F", "total resistance": "Ω"}
_OF_AMPLIFIERS = {
    "LSB": "V",
    "systematic offset": "LSB",
    "offset sigma": "LSB",
    "gain sigma": "",
    "integrated noise": "LSB rms",
    "transimpedance": "Ω",
    "bandwidth": "Hz",
    "settling time to 0.5%": "s",
    "phase margin": "degrees",
    "loop gain": "dB",
    "crossover frequency": "Hz",
    "energy per read": "J",
    "wake time": "s",
    "wake energy": "J",
    **_OF_DEVICES,
}

QUANTITIES = {
    "column": {
        "gain": "",
        "gain at the farthest column": "",
        "pattern spread": "LSB rms",
        "selector mismatch per cell": "",
        "thermal noise density": "LSB/√Hz",
        "mean read": "LSB",
        "state of an ON cell": "",
        "state of an OFF cell": "",
        "settling time to 0.5%": "s",
        "energy per read": "J",
        **_OF_DEVICES,
    },
    "tia": _OF_AMPLIFIERS | {"integration capacitance": "F", "driver energy": "J"},
    "sac": _OF_AMPLIFIERS | {"largest systematic weight error": ""},
    "adc": {
        "bits": "",
        "LSB": "V",
        "systematic offset": "LSB",
        "offset sigma": "LSB",
        "noise": "LSB rms",
        "ENOB": "bits",
        "largest INL, median": "LSB",
        "largest DNL, median": "LSB",
        "missing codes, mean": "",
        "conversion time": "s",
        "decision time": "s",
        "comparator noise": "V",
        "energy per conversion": "J",
        "reference charge": "C",
        "driver energy": "J",
        **_OF_DEVICES,
    },
}
"""These are the units of each block's quantities."""
