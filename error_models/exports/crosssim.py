"""The export for CrossSim: a Python module, whose code is in ``templates/crosssim.txt``."""

from error_models.exports._simulators import array_limits, as_python, columns_only
from error_models.exports._text import Files, fill_template, header
from error_models.exports.portable import Portable


def crosssim_files(model: Portable) -> Files:
    """Return a module that adds the model to CrossSim as a device and an ADC."""
    head = header(
        "#",
        model,
        "CrossSim cuts conductances at 0. Its own wire model is refused, since wires are in the column.",
        *array_limits(model, paired_in="a balanced core"),
    )
    tables = as_python(columns_only(model))
    return {"xbarlab_crosssim.py": fill_template("crosssim.txt", head=head, id=model.id, model=tables)}
