"""The `export`, `finetune` and `calibrate` commands."""
