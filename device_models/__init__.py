"""Models of the devices: RRAM cells and how their conductance varies, memristors and transistors.

Start with ``cell``, which describes a two-level cell. ``distributions`` and ``shapes`` give the
distributions of its errors, and ``faults`` its stuck-at faults and drift. ``measured`` holds a cell model
that comes from a lab or a publication; ``measured_fit`` fits one, and ``mixtures`` checks the data for it.
``vteam`` and ``transistors`` describe the other devices. ``array_types``, ``compiled`` and ``stored`` are
small helpers that all packages share.
"""

__all__: list[str] = []
