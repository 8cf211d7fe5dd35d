"""The classifier and the masked model: texts in, numbers out."""
