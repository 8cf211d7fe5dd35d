"""Users' files: texts, tables and attack logs."""
