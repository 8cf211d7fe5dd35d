"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from clozeguard.bundle.manifest import PairSide
from clozeguard.cli.functions import Functions
from clozeguard.errors import InputError
from clozeguard.models.pairs import joined
from clozeguard.moderation.policy import Policy
from clozeguard.options import LoadOptions
from clozeguard.profiles import DEFAULT_PROFILE, PROFILES
from clozeguard.readers import Format, all_good, read_records, read_texts
from clozeguard.runtime import CudaOptions, Hardware
from clozeguard.runtime.choice import DEVICES
from clozeguard.runtime.function import Function

Command = Callable[..., Any]

BundleOption = Annotated[
    Path | None, Option(help="Bundle folder. The default one is built on first need.")
]
OwnBundleOption = Annotated[Path | None, Option(help="The bundle folder to change.")]
ProfileOption = Annotated[str, Option("--profile", help=f"One of: {', '.join(PROFILES)}.")]
RateOption = Annotated[
    float | None, Option("--r", "-r", help="Share of words to mask, if not the profile's.")
]
RefillsOption = Annotated[
    int | None, Option("--k", "-k", help="Refills for each mask, if not the profile's.")
]
ThreadsOption = Annotated[
    int | None, Option(help="CPU threads. By default, one for each allowed core.")
]
BlockOption = Annotated[
    list[str] | None, Option(help="A label that you keep out. May be repeated.")
]
UnblockOption = Annotated[bool, Option(help="Forget the stored --block, and count any flip.")]
LanguageOption = Annotated[
    list[str] | None,
    Option(help="A language to read, such as de, in place of those found. May be repeated."),
]
WordsOption = Annotated[list[Path] | None, Option(help="Your own words. May be repeated.")]
ForceOption = Annotated[
    bool, Option("--force", help="Use the new calibration even if it seems clearly worse.")
]
AttackTextsOption = Annotated[
    list[Path] | None,
    Option(help="More texts to attack, which do not count as traffic. May be repeated."),
]
DeadlineOption = Annotated[
    float | None, Option(min=0, help="Leave a text unchecked after this long. It keeps its label.")
]
CudaCaptureOption = Annotated[
    bool, Option("--cuda-capture", help="On a GPU, capture CUDA graphs at load.")
]
CudaMemoryOption = Annotated[int, Option(help="On a GPU, the cap on its memory, in MiB.")]
SecondColumnOption = Annotated[
    str | None, Option(help="For a classifier of pairs: the second text's column.")
]
ColumnOption = Annotated[str, Option("--column", help="The column that holds the text.")]
FormatOption = Annotated[
    Format | None, Option("--format", help="By default, by the file's extension.")
]


def with_flags(**builders: Callable[..., object]) -> Callable[[Command], Command]:
    """Replace each named parameter of a command by the flags of the function that builds it."""
    flags = {name: signature(build).parameters for name, build in builders.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_built(**given: Any) -> Any:
            for name, build in builders.items():
                given[name] = build(**{flag: given.pop(flag) for flag in flags[name]})
            return command(**given)

        own = [each for name, each in signature(command).parameters.items() if name not in flags]
        every = [*own, *(each for shared in flags.values() for each in shared.values())]
        with_built.__signature__ = Signature(every)  # type: ignore[attr-defined]
        with_built.__annotations__ = {each.name: each.annotation for each in every}
        return with_built

    return decorate


def hardware_flags(
    device: Annotated[str, Option(help=f"One of: {', '.join(DEVICES)}.")] = "auto",
    threads: ThreadsOption = None,
    cuda_memory_mb: CudaMemoryOption = CudaOptions.memory_mb,
) -> Hardware:
    return Hardware(device, threads, CudaOptions(memory_mb=cuda_memory_mb))


def _function_limit(variable: str, meaning: str) -> Any:
    return Option(min=1, envvar=f"CLOZEGUARD_FUNCTION_{variable}", help=meaning)


def function_limit_flags(
    function_timeout_ms: Annotated[
        int, _function_limit("TIMEOUT_MS", "How long one call of a function may take.")
    ] = Functions.timeout_ms,
    function_batch_size: Annotated[
        int, _function_limit("BATCH_SIZE", "The most texts in one call.")
    ] = Functions.batch_size,
    function_patience_s: Annotated[
        int, _function_limit("PATIENCE_S", "How long a long job waits out an outage.")
    ] = Functions.patience,
) -> Functions:
    return Functions(function_timeout_ms, function_batch_size, function_patience_s)


@with_flags(functions=function_limit_flags)
def function_flags(
    functions: Functions,
    function: Annotated[
        str | None, Option(help="Your classifier as package.module:function, or its URL.")
    ] = None,
) -> Function | None:
    return None if function is None else functions.named(function)


@with_flags(hardware=hardware_flags, function=function_flags)
def load_flags(
    hardware: Hardware,
    function: Function | None,
    bundle: BundleOption = None,
    profile: ProfileOption = DEFAULT_PROFILE,
    r: RateOption = None,
    k: RefillsOption = None,
    threshold: Annotated[float | None, Option(help="In place of the calibrated one.")] = None,
    watch_label: Annotated[
        list[str] | None, Option(help="Examine only texts with this label. May be repeated.")
    ] = None,
    exact: Annotated[
        bool, Option(help="Without it, int8 gives the label where its margin is wide.")
    ] = True,
    shortcut: Annotated[
        bool, Option(help="Without it, no text leaves an edge bundle's classifier early.")
    ] = True,
    cuda_capture: CudaCaptureOption = False,
    action: Annotated[
        list[str] | None,
        Option(help="What a case gets, such as unchecked=allow. May be repeated."),
    ] = None,
    review_above: Annotated[
        float | None, Option(help="Also review texts with this chance of a blocked label.")
    ] = None,
) -> LoadOptions:
    if not all("=" in each for each in action or ()):
        raise InputError("Give --action as CASE=ACTION, such as unchecked=allow.")
    policy = Policy(dict(each.split("=", 1) for each in action or ()), review_above)
    hardware = replace(hardware, cuda=replace(hardware.cuda, capture=cuda_capture))
    options = LoadOptions(bundle, profile, r, k, threshold, watch_label, hardware, exact=exact)
    return replace(options, function=function, policy=policy, shortcut=shortcut)


def read_inputs(
    path: Path, columns: tuple[str, str | None], file_format: Format | None, side: PairSide | None
) -> list[str]:
    """Texts or, for a classifier with a guarded side, joined pairs."""
    column, second = columns
    if bool(second) != bool(side):
        raise InputError(
            "A classifier of pairs takes --second-column, and a side to guard. Others take neither."
        )
    if not (second and side):
        return read_texts(path, column, file_format)
    records = all_good(path, read_records(path, (column, second), file_format, others=()))
    return [joined(each.texts[0], each.texts[1], side) for each in records]


def own_bundle(folder: Path | None) -> Path:
    if folder is None:
        raise InputError(
            "Name the bundle to change with --bundle. The default one is shared by all your "
            "programs: 'clozeguard export -o DIR' makes one of your own like it."
        )
    return folder


def check_output_file(path: Path) -> None:
    """Before a long job, rather than after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")


def make_output_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from error
