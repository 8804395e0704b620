"""Turn downloads in their publishers' formats into the data folder's `.h5ad` files."""

import re
import tarfile
import tempfile
import warnings
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from cellarena.base.arrays import Counts
from cellarena.base.errors import InputError
from cellarena.base.files import replacing
from cellarena.data.bmmc import read_bmmc
from cellarena.data.content import Request
from cellarena.data.formats.r_objects import as_matrix, entries_of
from cellarena.data.formats.tenx import read_tenx_folder
from cellarena.data.multiome import RNA_FILE
from cellarena.numerics.matrix import as_counts, with_values

_TENX_FILES = ("matrix.mtx", "barcodes.tsv", "genes.tsv")


def convert(download: Path, packing: str, cells: int, folder: Path, name: str) -> Path:
    """These sources publish no checksum, so a file is held to its number of cells, and discarded if it fails."""
    reader = {"baron_csv": _from_baron_csv, "tenx_tar": _from_tenx_tar, "bmmc_h5ad": read_bmmc}[packing]
    try:
        data = reader(download)
        found = (data[RNA_FILE] if isinstance(data, dict) else data).n_obs
        if found != cells:
            raise ValueError(f"it has {found} cells instead of {cells}")
    except (OSError, EOFError, KeyError, ValueError, tarfile.TarError, zlib.error) as error:
        if getattr(error, "errno", None):  # a full disk, say, is no fault of the file
            raise
        download.unlink()
        raise InputError(
            f"{download.name} is not the file that the catalogue lists ({error}); it was discarded"
        ) from error
    if isinstance(data, dict):
        return _write_paired(data, folder / name)
    with replacing(folder / f"{name}.h5ad") as scratch:
        data.write_h5ad(scratch)
    return folder / f"{name}.h5ad"


def convert_sweep(saved: Path, captures: int, to: Path) -> Path:
    """Make a data folder of one of the thesis's sweeps: an R list of `count` and `label`, each named by level."""
    from anndata import AnnData
    from rdata import read_rds

    refusal = f"{saved.name} is not the thesis's list of {captures} count matrices and their labels"
    try:
        with warnings.catch_warnings(action="ignore"):  # rdata warns of each class that it leaves as it is
            sweep = entries_of(read_rds(saved, default_encoding="utf-8"))
    except (EOFError, ValueError, NotImplementedError, zlib.error) as error:
        raise InputError(f"{refusal} ({error})") from error
    counts, labels = entries_of(sweep.get("count")), entries_of(sweep.get("label"))
    if len(counts) != captures:
        raise InputError(f"{refusal}: it has {len(counts)} under the name count")
    with replacing(to) as scratch:
        (scratch / "doublets").mkdir(parents=True)
        for level in counts:
            matrix, words = as_matrix(counts[level]), np.asarray(labels.get(level, ()), str)
            if (
                matrix is None
                or words.shape != matrix.values.shape[:1]
                or set(words) != {"singlet", "doublet"}
            ):
                raise InputError(
                    f"{refusal}: level {level} lacks a matrix, or singlet or doublet for each column"
                )
            data = AnnData(_rounded_at_random(as_counts(matrix.values)))
            data.obs["doublet"] = words == "doublet"
            name = re.sub(r"[^\w.]", "-", f"simulated-{to.name.removeprefix('sim_')}-{level}")
            data.write_h5ad(scratch / "doublets" / f"{name}.h5ad")
    return to


def _rounded_at_random(values: Counts) -> Counts:
    """The thesis's doublets are scaled means, whose fractions would give them away. Whole numbers stay."""
    return as_counts(with_values(values, np.floor(values.data + np.random.default_rng(0).random(values.nnz))))


def _write_paired(files: dict[str, Any], to: Path) -> Path:
    with replacing(to) as scratch:
        scratch.mkdir()
        for name, data in files.items():
            data.write_h5ad(scratch / name)
    return to


def _from_baron_csv(path: Path) -> Any:
    import pandas as pd
    from anndata import AnnData

    table = pd.read_csv(path, index_col=0)
    counts = table.drop(columns=["barcode", "assigned_cluster"])
    labels = pd.DataFrame({"cell_type": table["assigned_cluster"]}).rename(index=str)
    return AnnData(as_counts(counts.to_numpy(np.float32)), obs=labels, var=pd.DataFrame(index=counts.columns))


def _from_tenx_tar(path: Path) -> Any:
    from anndata import AnnData
    from anndata.utils import make_index_unique

    with tarfile.open(path) as packed, tempfile.TemporaryDirectory() as folder:
        for member in packed:
            if (name := PurePosixPath(member.name).name) in _TENX_FILES and (
                file := packed.extractfile(member)
            ):
                Path(folder, name).write_bytes(file.read())
        content = read_tenx_folder(Path(folder), Request())
    var = content.var[[]].set_axis(make_index_unique(content.var.index))
    return AnnData(as_counts(content.matrix), obs=content.obs, var=var)
