"""Tables from another simulator, checked and completed to stand in for a bench's own."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from device_models.array_types import Floats
from xbarlab._base.errors import CampaignError
from xbarlab._hardware.blocks.job import AdcJob, AmplifierJob, CharacterizationJob, ColumnJob, ImportedSamples
from xbarlab._readers.numbers import read_numbers
from xbarlab._readers.sheets import read_sheet

_FEWEST, _COVERED = 100, 0.8
_TEXT = ("status", "message", "campaign", "bench_id")
_BY_ROW = ("stored", "connected", "input", "word_line_load", "programming_error", "read_error")
_OF_COLUMN = ("chip", "typical", "first_count", "output", "conductance", "noise_power")
_SIGMAS = tuple(f"{state}{kind}_sigma" for state in ("", "off_") for kind in ("programming", "read"))


def _parse(source: ImportedSamples) -> pd.DataFrame:
    """In text, a list is numbers with spaces between them."""
    if source.content.startswith(b"PAR1"):
        try:
            return pd.read_parquet(io.BytesIO(source.content))
        except (pyarrow.ArrowException, OSError) as error:
            raise CampaignError(f"{source.name} is damaged: {error}") from None
    sheet = read_sheet(source.content, source.name)
    table: dict[str, pd.Series[Any]] = {}
    for place in sheet.places:
        name = sheet.names[place].casefold()
        texts = sheet.column(place)
        if name in _TEXT:
            table[name] = texts
            continue
        texts = texts.str.replace("(?i)true", "1", regex=True).str.replace("(?i)false", "0", regex=True)
        parts = (
            texts.str.strip("[]")
            .str.replace(r",\s+", " ", regex=True)
            .str.split()
            .explode()
            .dropna()
            .astype("str")
        )
        numbers = read_numbers(parts, sheet.separator, None, source.name) if len(parts) else parts
        if numbers.index.is_unique and name != "variation":
            table[name] = numbers
        else:
            lists = numbers.groupby(level=0).agg(list)
            table[name] = pd.Series(
                [np.array(lists.get(line, []), float) for line in texts.index], texts.index
            )
    return pd.DataFrame(table, sheet.lines)


class _Table:
    def __init__(self, job: CharacterizationJob, source: ImportedSamples, shared: bool) -> None:
        self.name, table = source.name, _parse(source)
        if shared or ("bench_id" in table and table["bench_id"].nunique() > 1):
            if job.own_id not in set(table.get("bench_id", ())):
                raise CampaignError(
                    f"{self.name}: the design has several {job.block} circuits, or the file has, so "
                    "rows need "
                    f"a bench_id as in fit.csv; none has {job.own_id}"
                )
            table = table[table["bench_id"] == job.own_id]
        status = table["status"].str.lower() if "status" in table else "ok"
        table = table.drop(columns=["campaign", "bench_id", "sample"], errors="ignore")
        self.all = table.assign(status=status, message=table.get("message", ""))
        self.ran = self.all[self.all["status"] == "ok"]
        if len(self.ran) < _FEWEST:
            raise CampaignError(
                f"{self.name} has {len(self.ran)} samples that ran, and a fit needs {_FEWEST}"
            )

    def numbers(self, column: str, *shape: int) -> Floats:
        """Of the samples that ran. A size of -1 may be any."""
        if column not in self.ran:
            raise CampaignError(f"{self.name} has no column {column}; it has {', '.join(map(str, self.ran))}")
        try:
            values = np.array(self.ran[column].tolist(), float)
        except (ValueError, TypeError):
            raise CampaignError(f"{self.name}: {column} must be numbers, equally many in every row") from None
        if values.ndim != 1 + len(shape) or (shape and shape[0] not in (-1, values.shape[1])):
            wanted = f"{shape[0]} numbers" if shape and shape[0] > 0 else "a list" if shape else "one number"
            raise CampaignError(f"{self.name}: {column} must hold {wanted} in each row")
        if (bad := ~np.isfinite(values).reshape(len(values), -1).all(axis=1)).any():
            raise CampaignError(
                f"{self.name}, row {self.ran.index[bad][0]}: {column} is not a number; mark a failed "
                "run in a "
                "column status, with anything but ok"
            )
        return values

    def completed(self, **columns: Floats) -> pd.DataFrame:
        more = {name: pd.Series(list(values), self.ran.index) for name, values in columns.items()}
        return self.all.assign(**more).reset_index(drop=True)

    def require_span(self, column: str, low: float, high: float) -> None:
        values, slack = self.numbers(column), (1 - _COVERED) * (high - low)
        if values.min() > low + slack or values.max() < high - slack:
            raise CampaignError(
                f"{self.name}: {column} runs from {values.min():.4g} to {values.max():.4g}, but the "
                "design needs "
                f"about {low:.4g} to {high:.4g}, and a model does not extrapolate"
            )


def _mismatch_parameters(errors: Floats) -> Floats:
    """Independent standard normals that would give these, shape (instances, errors)."""
    directions, sizes, _ = np.linalg.svd(errors - errors.mean(axis=0), full_matrices=False)
    return directions[:, sizes > 1e-7 * len(errors) ** 0.5] * len(errors) ** 0.5


def _amplifier(job: AmplifierJob, table: _Table) -> pd.DataFrame:
    drive = job.bench.drive
    table.require_span(
        "signal", -drive.full_scale * (job.block == "sac"), min(drive.full_scale, drive.linear_limit)
    )
    table.require_span("load", 0, 1.2 * job.bench.usual_load if job.block == "tia" else job.bench.usual_load)
    for name in ("output", "noise_variance", "noise_bandwidth"):
        table.numbers(name)
    load, rest = table.numbers("load"), table.numbers("rest")
    if "variation" in table.ran:
        return table.completed(variation=table.numbers("variation", -1))
    # Each row is an instance, and its offset is what its load does not explain.
    trend = np.polynomial.Polynomial.fit(load, rest, 2)(load)
    sizes = np.polynomial.Polynomial.fit(load, np.abs(rest - trend), 1)(load)
    return table.completed(
        variation=_mismatch_parameters(
            ((rest - trend) / np.maximum(sizes / (sizes.max() + 1e-30), 0.05))[:, None]
        )
    )


def _adc(job: AdcJob, table: _Table) -> pd.DataFrame:
    bits, codes = job.bench.adc.bits, table.numbers("output")
    if codes.max() >= 2**bits or codes.min() < 0 or (codes % 1).any():
        raise CampaignError(
            f"{table.name}: output must be codes of the design's {bits}-bit ADC; set adc.bits"
        )
    table.require_span("output", 0, 2**bits - 1)
    if "residue" in table.ran and not job.bench.adc.part:
        for name, *shape in (
            ("residue", bits),
            ("comparator_noise", bits),
            ("mismatch", bits + 1),
            ("variation", -1),
            ("input",),
            ("sampling_noise",),
        ):
            table.numbers(name, *shape)
        return table.completed()
    errors = table.numbers("threshold") - codes
    if "variation" in table.ran:
        return table.completed(variation=table.numbers("variation", -1))
    held = np.column_stack([np.ones_like(codes), codes.astype(int)[:, None] >> np.arange(bits) & 1])
    owners, fits = pd.factorize(table.numbers("converter"))[0], []
    for own in (owners == number for number in range(owners.max() + 1)):
        fit, _, rank, _ = np.linalg.lstsq(held[own], errors[own])
        if rank <= bits:
            raise CampaignError(
                f"{table.name}: each converter needs thresholds enough to show its offset and its {bits} bits"
            )
        fits.append(fit)
    return table.completed(variation=_mismatch_parameters(np.array(fits))[owners])


def _column(job: ColumnJob, table: _Table) -> pd.DataFrame:
    for name in _BY_ROW:
        table.numbers(name, job.design.rows)
    for name in (*_OF_COLUMN, *_SIGMAS):
        table.numbers(name)
    if not (table.numbers("programming_error", -1) + table.numbers("read_error", -1)).any():
        raise CampaignError(
            f"{table.name}: some of its cells must have errors, to show how a read follows them"
        )
    known = "variation" in table.ran
    return table.completed(
        variation=table.numbers("variation", -1) if known else np.empty((len(table.ran), 0))
    )


def imported_tables(
    points: Iterable[Sequence[CharacterizationJob]],
) -> dict[CharacterizationJob, pd.DataFrame]:
    """For the imported ones among each point's studies."""
    tables: dict[CharacterizationJob, pd.DataFrame] = {}
    for jobs in points:
        blocks = Counter(job.block for job in jobs)
        for job in jobs:
            if job.imported and job not in tables:
                table = _Table(job, job.imported, blocks[job.block] > 1)
                if isinstance(job, ColumnJob):
                    tables[job] = _column(job, table)
                elif isinstance(job, AdcJob):
                    tables[job] = _adc(job, table)
                elif isinstance(job, AmplifierJob):
                    tables[job] = _amplifier(job, table)
    return tables
