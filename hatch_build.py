"""Puts two word lists into the wheel. They are cut from wordfreq, which is 30 times their size."""

import json
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WordListHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = TemporaryDirectory()
        # By its path, since the package's dependencies are not installed yet.
        source = run_path(str(Path(self.root, "engine/clozeguard/text/from_wordfreq.py")))
        lists = {
            "words.json": {"english": source["bands_of"]("en"), "other_languages": ""},
            "languages.json": {"languages": source["common_words"]()},
        }
        for name, fields in lists.items():
            content = {"format_version": 1, "credit": source["CREDIT"], **fields}
            path = Path(self._folder.name, name)
            path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
            # A package of its own, so that an editable install finds it too.
            build_data["force_include"][str(path)] = f"clozeguard_words/{name}"
