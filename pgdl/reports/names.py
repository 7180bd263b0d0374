"""Long names on several lines. They are never shortened, since two may differ anywhere."""

import re
import textwrap

_BREAKS = re.compile(r"(\s+)|(?<=[_/=,-])|(?=\[)")


def fill_name(name: str, width: int) -> str:
    """It breaks at a space or at punctuation where it can."""
    wrapper = textwrap.TextWrapper(width)
    wrapper.wordsep_re = _BREAKS
    return wrapper.fill(name)
