"""Lets a chapter run to its end in any notebook when its measured data cannot be downloaded."""

from __future__ import annotations

import ast
import symtable
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ocbook.applied.tables.driven import FILES, driven_file
from ocbook.applied.tables.plates import SHA256, plate_file

# For each data set: the function that chapters call, the one that fetches a file, and the files.
MEASURED: dict[str, tuple[str, Callable[[str], object], Iterable[str]]] = {
    "plates": ("load_plate", plate_file, SHA256),
    "driven records": ("load_driven", driven_file, FILES),
}


def download(data: str) -> None:
    """Fetch every file of this data set, or raise ``OSError``."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    _, fetch, names = MEASURED[data]
    for name in names:
        fetch(name)


def skip_if_offline(data: str) -> None:
    """If this data set cannot be had, later cells that depend on it only say so."""
    from IPython import get_ipython

    shell = get_ipython()
    if shell is None:
        return
    # Running this cell again, with a connection, ends the skipping.
    shell.ast_transformers = [
        other for other in shell.ast_transformers if getattr(other, "data", None) != data
    ]
    try:
        download(data)
    except OSError as error:
        print(f"The cells that need the measured {data} will be skipped. {error}")
        shell.ast_transformers.insert(0, _Skipping(data, missing=set()))


@dataclass
class _Skipping:
    """Replaces a cell that loads the data, or reads a name that a skipped cell would have set."""

    data: str
    missing: set[str]

    def visit(self, cell: ast.Module) -> ast.Module:
        source = ast.unparse(cell)
        table = symtable.symtable(source, "cell", "exec")
        written = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned()}
        loader = MEASURED[self.data][0]
        if f"{loader}(" not in source and not (globals_read(table) - written) & self.missing:
            self.missing -= written
            return cell
        self.missing |= written
        return ast.parse(f"print('Skipped: this needs the measured {self.data}.')")


def globals_read(table: symtable.SymbolTable) -> set[str]:
    """The global names that this code reads, in its functions too."""
    read = {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return read.union(*map(globals_read, table.get_children()))
