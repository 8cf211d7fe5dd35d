import pytest
import transformers

from clozeguard import InputError
from clozeguard_export.exporter import export_bundle
from clozeguard_export.finetuning import Training, finetune_masked_model
from helpers import ORDINARY, clozeguard, detect_in_every_profile, snapshot, write_jsonl

TEXTS = ORDINARY[:100]
TRAINING = Training(epochs=2, learning_rate=0.01)


def test_the_command_lowers_the_held_out_loss_and_feeds_export(tmp_path, victim_folder, mlm_folder):
    texts = write_jsonl(tmp_path / "texts.jsonl", [{"text": text} for text in [*TEXTS, *TEXTS]])
    options = ("--mlm", mlm_folder, "--epochs", 3, "--learning-rate", 0.01)
    done = clozeguard("finetune", "-i", texts, "-o", tmp_path / "tuned", *options)
    assert done.out.startswith("Trained on 90 texts. Masked-token loss on 10 held-out"), done.err
    assert "Left out 100 texts" in done.err
    assert "18/18" in done.err
    record = finetune_masked_model(tmp_path / "tuned", TEXTS, mlm_folder, Training(3.0, 16, 0.01))
    assert f"{record.loss_after:.3f} after" in done.out
    assert record.loss_after < record.loss_before - 0.5
    export_bundle(tmp_path / "out", victim_folder, tmp_path / "tuned")
    detect_in_every_profile(tmp_path / "out")


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_model(tmp_path, mlm_folder, monkeypatch):
    whole = finetune_masked_model(tmp_path / "whole", TEXTS, mlm_folder, TRAINING)
    step, steps = transformers.Trainer.training_step, []

    def stop_once(trainer, *arguments):
        steps.append(trainer.state.global_step)
        if len(steps) == 10:
            raise KeyboardInterrupt
        return step(trainer, *arguments)

    monkeypatch.setattr(transformers.Trainer, "training_step", stop_once)
    arguments = (tmp_path / "stopped", TEXTS, mlm_folder, TRAINING, 6)
    with pytest.raises(KeyboardInterrupt):
        finetune_masked_model(*arguments)
    (tmp_path / "stopped/checkpoints/checkpoint-9").mkdir()
    assert finetune_masked_model(*arguments).loss_after == pytest.approx(whole.loss_after, abs=1e-4)
    assert steps == [*range(10), *range(6, 12)]
    assert not (tmp_path / "stopped/checkpoints").exists()


def test_nothing_is_overwritten(tmp_path, mlm_folder):
    finetune_masked_model(tmp_path / "tuned", TEXTS, mlm_folder)
    before = snapshot(tmp_path / "tuned")
    with pytest.raises(InputError, match="other texts or other settings"):
        finetune_masked_model(tmp_path / "tuned", ORDINARY, mlm_folder)
    assert snapshot(tmp_path / "tuned") == before
    with pytest.raises(InputError, match="not a fine-tuning run"):
        finetune_masked_model(mlm_folder, TEXTS, mlm_folder)
    with pytest.raises(InputError, match="20 distinct texts, not 1"):
        finetune_masked_model(tmp_path / "few", ["same"] * 50, mlm_folder)
