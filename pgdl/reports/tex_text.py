"""A user's text in LaTeX: escaped, measured, and with places to break."""

import re
import unicodedata

_SPECIAL = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\`{}"},
    **{char: f"{{{char}}}" for char in "-'[]*"},  # they would join, or be read as options of the row before
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def escape(text: str) -> str:
    """For pdfLaTeX with no packages. A character that its fonts lack becomes its Unicode number."""
    return "".join(map(_escape_char, _tidy(text)))


def _escape_char(char: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", char))
    is_latin = char in "ßæøœłÆØŒŁ" or (ord(char) < 0x180 and base.isascii() and all(mark in _ACCENTS for mark in marks))
    if char.isprintable() and is_latin:
        return _SPECIAL.get(char, char)
    if "\u03b1" <= char <= "\u03c9" and char not in "\u03bf\u03c2":
        return f"$\\{unicodedata.name(char).split()[-1].lower().replace('lamda', 'lambda')}$"
    return f"{{[U+{ord(char):04X}]}}"


def width_of(text: str) -> float:
    """In points, at 8 pt. It errs wide for Computer Modern, and so for Times."""
    return sum(map(_char_width, _tidy(text)))


def words_of(text: str) -> list[str]:
    """A name may break after a space or its punctuation, and before a bracket."""
    return list(filter(None, re.split(r"(?<=[ _/=,:-])|(?=[\[(])|(?<=\D\.)", _tidy(text))))


def breakable(text: str, width: float) -> str:
    """Escaped, for a column of this width. A word that is wider breaks where it must."""
    if width_of(text) <= width:
        return escape(text)
    pieces = []
    for word in words_of(text):
        pieces.append("")
        for char in word:
            if pieces[-1] and width_of(pieces[-1] + char) > width:
                pieces.append("")
            pieces[-1] += char
    return "".join(
        escape(piece) + (" " if piece.endswith(" ") else r"\allowbreak{}") for piece in pieces[:-1]
    ) + escape(pieces[-1])


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _char_width(char: str) -> float:
    if "[U+" in (escaped := _escape_char(char)):
        return width_of(escaped[1:-1])
    if char in " .,:;!'|()[]-_fijlrstI":
        return 3.4
    if char.isdigit():
        return 4.3
    return 4.8 if char.isascii() and char.islower() and char not in "mw" else 8.8 if char in "MWÆŒ" else 7.1
