"""Interpolates the local model's tables, and keeps its queue of nodes that are out of date."""

from saber_link.importance.local.records import ERROR_GRID, Hardware, Network, inlined

_GRID_LOW = float(ERROR_GRID[0])
_GRID_SCALE = (len(ERROR_GRID) - 1) / float(ERROR_GRID[-1] - ERROR_GRID[0])
_LAST_GRID_INTERVAL = len(ERROR_GRID) - 2


@inlined
def error_at(hardware: Hardware, table: int, normal: float) -> float:
    """Return the error of one kind, an ``ErrorTable``, that has the quantile of this standard normal."""
    position = (normal - _GRID_LOW) * _GRID_SCALE
    index = min(max(int(position), 0), _LAST_GRID_INTERVAL)
    below = hardware.error_tables[table, index]
    above = hardware.error_tables[table, index + 1]
    return below + (position - index) * (above - below)


@inlined
def surface_at(hardware: Hardware, surface_index: int, x: float, y: float) -> float:
    """Return a fitted surface's value, by bilinear interpolation."""
    surface = hardware.surfaces[surface_index]
    values = hardware.surface_values
    x = (x - surface.x_low) * surface.x_scale
    y = (y - surface.y_low) * surface.y_scale
    i = max(0, min(int(x), surface.x_knots - 2))
    j = max(0, min(int(y), surface.y_knots - 2))
    lower = surface.first_value + i * surface.y_knots + j
    upper = lower + surface.y_knots
    at_lower_x = values[lower] + (y - j) * (values[lower + 1] - values[lower])
    at_upper_x = values[upper] + (y - j) * (values[upper + 1] - values[upper])
    return at_lower_x + (x - i) * (at_upper_x - at_lower_x)


@inlined
def outdate(network: Network, node_index: int) -> None:
    """Queue a node to be evaluated again, unless it is waiting already."""
    node = network.nodes[node_index]
    if not node.is_queued:
        node.is_queued = True
        end = network.queue_ends[1]
        network.queue[end] = node_index
        network.queue_ends[1] = end + 1 if end + 1 < len(network.queue) else 0


@inlined
def next_outdated(network: Network) -> int:
    """Take the node that has waited longest off the queue, which must not be empty."""
    start = network.queue_ends[0]
    node_index = network.queue[start]
    network.queue_ends[0] = start + 1 if start + 1 < len(network.queue) else 0
    network.nodes[node_index].is_queued = False
    return node_index
