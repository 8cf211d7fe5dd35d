"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from clozeguard.errors import InputError, MissingExtraError
from clozeguard.profiles import PROFILES
from clozeguard.records import Format
from clozeguard.runtime.choice import DEVICES

BundleOption = Annotated[
    Path | None,
    typer.Option("--bundle", help="Bundle folder. The default one is built on first need."),
]
ProfileOption = Annotated[str, typer.Option("--profile", help=f"One of: {', '.join(PROFILES)}.")]
DeviceOption = Annotated[str, typer.Option("--device", help=f"One of: {', '.join(DEVICES)}.")]
RateOption = Annotated[
    float | None, typer.Option("--r", "-r", help="Share of words to mask, if not the profile's.")
]
RefillsOption = Annotated[
    int | None, typer.Option("--k", "-k", help="Refills for each mask, if not the profile's.")
]
ThreadsOption = Annotated[
    int | None,
    typer.Option("--threads", help="CPU threads. By default, one for each allowed core."),
]
ThresholdOption = Annotated[
    float | None, typer.Option("--threshold", help="Use this in place of the calibrated one.")
]
WatchLabelsOption = Annotated[
    list[str] | None,
    typer.Option("--watch-label", help="Examine only texts with this label. May be repeated."),
]
DeadlineOption = Annotated[
    float | None,
    typer.Option("--deadline-ms", min=0, help="Leave a text unchecked after this long."),
]
CudaCaptureOption = Annotated[
    bool, typer.Option("--cuda-capture", help="On a GPU, capture CUDA graphs at load.")
]
CudaMemoryOption = Annotated[
    int, typer.Option("--cuda-memory-mb", help="On a GPU, the cap on its memory, in MiB.")
]
ColumnOption = Annotated[str, typer.Option("--column", help="The column that holds the text.")]
FormatOption = Annotated[
    Format | None, typer.Option("--format", help="By default, by the file's extension.")
]


def check_output_file(path: Path) -> None:
    """Before a long job, rather than after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")


def make_output_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from error


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports that an extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(error.name, extra) from error
