"""A hook for MkDocs, which makes the README the site's first page."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files


def on_files(files: Files, config: Any) -> Files:
    text = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    text = re.sub(r"\[([^]]+)\]\((?!docs/|https?:)[^)]+\)", r"\1", text)  # files beside the README are not on the site
    files.append(File.generated(config, "index.md", content=text.replace("](docs/", "](")))
    return files
