"""Finds installed fonts for the letters that Matplotlib's own lacks, such as Chinese ones."""

import contextlib
import warnings
from collections.abc import Iterable

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_DEFAULT = "DejaVu Sans"


def families_for(texts: Iterable[str]) -> list[str]:
    """Matplotlib takes each letter from the first of them that has it."""
    families = [_DEFAULT]
    missing = _lacking(
        FT2Font(font_manager.findfont(_DEFAULT)), {char for text in texts for char in text if not char.isspace()}
    )
    # TrueType first, since only that can be embedded as publishers ask; then regular weights.
    paths = font_manager.findSystemFonts() if missing else []
    for path in sorted(paths, key=lambda path: (path.endswith(".otf"), "bold" in path.lower(), path)):
        with contextlib.suppress(OSError, RuntimeError):  # a damaged font, or one of bitmaps
            font = FT2Font(path)
            if font.scalable and (left := _lacking(font, missing)) != missing:
                font_manager.fontManager.addfont(path)
                families, missing = [*families, font.family_name], left
    if missing:
        warnings.warn(
            f"No installed font has the letters {''.join(sorted(missing)[:10])!r}, so the figures show boxes for them. "
            "Install one that does, such as fonts-wqy-microhei for Chinese, or use other names.",
            FontWarning,
            stacklevel=2,
        )
    return families


class FontWarning(UserWarning):
    pass


def _lacking(font: FT2Font, letters: set[str]) -> set[str]:
    return {char for char in letters if not font.get_char_index(ord(char))}
