"""The targets that ``xbarlab export --to`` accepts.

To add a target:

1. Write a module beside this one, with a function that takes a ``Portable`` and returns its ``Files``: a
   text or a table for each file name. ``csv_tables`` is a short example, and ``spice`` one with templates.
   Every text must open with the model's units, range, origin and limits. ``_text.header`` gives those as a
   comment, and takes any limits of the target's own. Tables get a README from ``_text.statement``.
   Start each file's name with ``xbarlab``, or list it in ``_EXPORTED_FILES`` in
   ``xbarlab/_results/registry.py``, by which a results folder knows its own files.
2. List the function in ``TARGETS``.

The command then accepts the name, and writes the files. The tests in
``tests/xbarlab/_commands/exports/test_all_targets.py`` run on every listed target. One of them fails until
the name is also in the three lists that users read: ``_TARGET_HELP`` in ``xbarlab/_cli/commands.py``, the
docstring of ``xbarlab.export``, and ``docs/exports.md``.
"""

from collections.abc import Callable

from error_models.exports._text import Files
from error_models.exports.aihwkit import aihwkit_files
from error_models.exports.c_header import c_files
from error_models.exports.crosssim import crosssim_files
from error_models.exports.csv_tables import csv_files
from error_models.exports.json_model import json_files
from error_models.exports.neurosim import neurosim_files
from error_models.exports.portable import Portable
from error_models.exports.spice import spice_files
from error_models.exports.verilog_a import verilog_a_files

TARGETS: dict[str, Callable[[Portable], Files]] = {
    "crosssim": crosssim_files,
    "aihwkit": aihwkit_files,
    "neurosim": neurosim_files,
    "spice": spice_files,
    "verilog-a": verilog_a_files,
    "c": c_files,
    "json": json_files,
    "csv": csv_files,
}
