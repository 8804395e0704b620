"""Download catalogued sets into the data folder."""

import shutil
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

import pooch
import requests

from cellarena.base.errors import InputError
from cellarena.base.files import replacing
from cellarena.data.catalogue import Archive
from cellarena.data.convert import convert, convert_sweep
from cellarena.data.folder import find_datasets


def fetch(catalogue: Sequence[Archive], names: Collection[str], data: Path) -> Iterator[Path]:
    """Yield each file as it arrives: the named sets or subfolders, or all. Sets already there are left alone."""
    known = list(dict.fromkeys(name for archive in catalogue for name in (archive.folder, *archive.sets)))
    if unknown := sorted(set(names) - set(known)):
        raise InputError(f"no data set named {', '.join(unknown)}; choose from {', '.join(known)}")
    for archive in catalogue:
        folder = data / archive.folder
        absent = set(archive.sets) - {dataset.name for dataset in find_datasets(folder)}
        if wanted := absent if not names or archive.folder in names else absent & set(names):
            download = _download(archive, data / "downloads")
            if archive.packing == "rds_zip":
                yield from _unpack(download, sorted(wanted), folder)
            elif archive.packing == "sweeps_zip":
                with tempfile.TemporaryDirectory(dir=download.parent) as scratch:
                    for file in _unpack(download, sorted(wanted), Path(scratch)):
                        yield convert_sweep(file, archive.sets[file.stem]["captures"], folder / file.stem)
            else:
                ((name, facts),) = archive.sets.items()
                yield convert(download, archive.packing, facts["cells"], folder, name)
            if wanted == absent:  # otherwise it is kept for the sets not yet asked for
                download.unlink()


def _download(archive: Archive, folder: Path) -> Path:
    name = PurePosixPath(archive.url).name
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(archive.url, archive.checksum, fname=name, path=folder, progressbar=True))
    except requests.RequestException as error:
        if error.response is not None:  # pooch leaves a refused download's connection open
            error.response.close()
        cause = error if isinstance(error, requests.HTTPError) else "no connection; are you offline?"
        raise InputError(
            f"cannot download {archive.url} ({cause}). You can save it as {folder / name} and run this again."
        ) from error
    except ValueError as error:
        raise InputError(
            f"{archive.url} does not have the checksum {archive.checksum}; it was discarded"
        ) from error


def _unpack(download: Path, names: list[str], folder: Path) -> Iterator[Path]:
    if not zipfile.is_zipfile(download):
        raise InputError(f"{download} is not a whole zip file; delete it and run this again")
    with zipfile.ZipFile(download) as packed:
        members = {PurePosixPath(member).name: member for member in packed.namelist()}
        for file in (f"{name}.rds" for name in names):
            if file not in members:
                raise InputError(f"{download} has no {file}")
            with (
                replacing(folder / file) as scratch,
                packed.open(members[file]) as source,
                scratch.open("wb") as to,
            ):
                shutil.copyfileobj(source, to)
            yield folder / file
