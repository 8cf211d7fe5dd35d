"""`clozeguard finetune`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from clozeguard.bundle.default import DEFAULT_MLM
from clozeguard.cli import console, options, say, warn
from clozeguard.errors import needs_extra
from clozeguard.readers import read_texts


def finetune(
    input_files: Annotated[
        list[Path], Option("--input", "-i", help="Ordinary texts. May be repeated.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The model folder to write.")],
    mlm: Annotated[str, Option(help="The masked model to start from.")] = DEFAULT_MLM,
    epochs: Annotated[float, Option(min=0.001)] = 1.0,
    batch_size: Annotated[int, Option(min=1)] = 16,
    learning_rate: Annotated[float, Option(min=0)] = 5e-5,
    max_tokens: Annotated[int, Option(min=8, help="Longer texts are split.")] = 128,
    checkpoint_steps: Annotated[int, Option(min=1, help="Steps between saves.")] = 100,
    seed: Annotated[int, Option(min=0)] = 0,
    column: options.ColumnOption = "text",
    file_format: options.FormatOption = None,
) -> None:
    """Adapt the masked model to your own unlabelled text. Run it again to resume."""
    texts = [text for path in input_files for text in read_texts(path, column, file_format)]
    warn(f"Read {len(texts)} texts. Starting PyTorch")
    with needs_extra("export"):
        import accelerate  # noqa: F401  # The Trainer would miss it only after the model loads.

        from clozeguard_export.finetuning import Training, finetune_masked_model

    training = Training(epochs, batch_size, learning_rate, max_tokens, seed)
    done = finetune_masked_model(output, texts, mlm, training, checkpoint_steps)
    out = console()
    if left_out := len(texts) - done.trained_texts - done.held_out_texts:
        warn(f"Left out {left_out} texts that are repeated, empty or too long.")
    out.print(
        f"Trained on {done.trained_texts} texts. Masked-token loss on {done.held_out_texts} "
        f"held-out ones: {done.loss_before:.3f} before, {done.loss_after:.3f} after."
    )
    say(f"Use it with: clozeguard export MODEL --mlm {output} -o BUNDLE")
