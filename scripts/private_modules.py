"""An import-linter contract: no top-level package imports a private module of another."""

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


def is_private(module: str) -> bool:
    """Return whether any part of a module's dotted path has a leading underscore."""
    return any(part.startswith("_") for part in module.split("."))


def package_of(module: str) -> str:
    """Return the top-level package that a module belongs to."""
    return module.partition(".")[0]


class PrivateModules(Contract):
    """It is broken by each import of a private module from outside its top-level package."""

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        breaches = [
            f"{importer} imports {module}"
            for module in filter(is_private, graph.modules)
            for importer in graph.find_modules_that_directly_import(module)
            if package_of(importer) != package_of(module)
        ]
        return ContractCheck(kept=not breaches, metadata={"breaches": sorted(breaches)})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for breach in check.metadata["breaches"]:
            output.print_error(breach)
