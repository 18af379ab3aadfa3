"""The look that all console tables share.

rich reads square brackets in a plain string as markup, so a user's name is always printed as ``Text``.
"""

from rich import box
from rich.table import Table
from rich.text import Text


def plain_table(*headers: str, title: str | None = None) -> Table:
    """Return an empty table whose only rule is under its headers."""
    table = Table(
        title=Text(title, "bold") if title else None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def heading(text: str) -> Text:
    """Return a bold line with a blank one above it."""
    return Text(f"\n{text}", "bold")


def alert(text: str) -> Text:
    """Return bad news in a style that stands out."""
    return Text(text, "bold red")


def key_header(key: str) -> str:
    """Return a campaign key broken after its dots, so that its column stays narrow."""
    return key.replace(".", ".\n")
