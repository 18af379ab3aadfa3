"""Lists the quantities that each analog block's data sheet can have, so that a spec is checked at once."""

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
}

QUANTITIES = {
    "column": {
        "gain": "",
        "gain at the farthest column": "",
        "pattern spread": "LSB rms",
        "selector mismatch per cell": "",
        "thermal noise density": "LSB/√Hz",
        "state of an ON cell": "",
        "state of an OFF cell": "",
        "settling time to 0.5%": "s",
        "energy per read": "J",
    },
    "tia": _OF_AMPLIFIERS,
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
        "energy per conversion": "J",
    },
}
"""These are the units of each block's quantities."""
