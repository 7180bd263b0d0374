"""comparison.tex and references.bib."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from pgdl.submissions.literature import PAPERS
from pgdl_scoring import verdicts
from pgdl_scoring.assessment import Assessment, TaskComparison
from pgdl_scoring.formatting import points
from pgdl_scoring.report import Published

_SPECIAL = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\`{}"},
    **{char: f"{{{char}}}" for char in "-'[]*"},  # they would join, or be read as options of the row before
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def escape(text: str) -> str:
    """For pdfLaTeX with no packages. A character that its fonts lack becomes its Unicode number."""
    return "".join(map(_escape_char, " ".join(unicodedata.normalize("NFC", text).split())))


def _escape_char(char: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", char))
    is_latin = char in "ßæøœłÆØŒŁ" or (ord(char) < 0x180 and base.isascii() and all(mark in _ACCENTS for mark in marks))
    if char.isprintable() and is_latin:
        return _SPECIAL.get(char, char)
    if "\u03b1" <= char <= "\u03c9" and char not in "\u03bf\u03c2":
        return f"$\\{unicodedata.name(char).split()[-1].lower().replace('lamda', 'lambda')}$"
    return f"{{[U+{ord(char):04X}]}}"


def comparison_table(comparisons: Sequence[TaskComparison], published: Mapping[str, Sequence[Published]]) -> str:
    tasks = [comparison.reference for comparison in comparisons]
    header = ["Measure", *(escape(task.task) + r"$^{*}$" * bool(task.caveat) for task in tasks)]
    best = [
        max((points(row.score, 1) for row in c.rows if not (row.backwards or row.exceeded)), key=float, default="")
        for c in comparisons
    ]
    ours = []
    for standing in verdicts.standings(comparisons):
        rows = {row.task: row for row in standing.rows}
        cells = [_cell(rows.get(task.task), top) for task, top in zip(tasks, best, strict=True)]
        ours.append(
            [escape(standing.submission), *cells, f"{standing.average:.1f}" if len(rows) == len(tasks) else "--"]
        )
    theirs = []
    for name in dict.fromkeys(entry.measure for entries in published.values() for entry in entries):
        scores = [next((f"{e.score:.1f}" for e in published.get(t.task, ()) if e.measure == name), "--") for t in tasks]
        theirs.append([f"{escape(name)} (published)", *scores, ""])
    levels = [
        [
            rf"\emph{{{title}}}",
            *(
                points(max((getattr(row, key) or 0 for row in c.rows), default=0) or None, 1) or "--"
                for c in comparisons
            ),
            "",
        ]
        for title, key in (
            ("Chance level", "corrected_chance_level"),
            ("Grid level", "corrected_grid_level"),
            ("Noise ceiling", "noise_ceiling"),
        )
    ]
    width = len(header) + (len(tasks) > 1)  # one task needs no mean
    blocks = [
        "\n".join(" & ".join(row[:width]) + r" \\" for row in block)
        for block in ([[*header, "Mean"]], ours, theirs, levels)
        if block
    ]
    environment = "table*" if len(tasks) > 3 else "table"
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            rf"\begin{{{environment}}}",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_caption(comparisons, bool(theirs))}}}",
            r"\label{tab:pgdl}\smallskip",
            rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}",
            r"\toprule",
            "\n\\midrule\n".join(blocks),
            r"\bottomrule",
            r"\end{tabular}",
            rf"\end{{{environment}}}",
            "",
        ]
    )


def _cell(row: Assessment | None, best: str) -> str:
    if row is None or row.exceeded:
        return "--"
    text = points(row.score, 1)
    marks = r"\dagger" * (row.clears != "both") + r"\downarrow" * row.backwards
    shown = text.replace("-", "$-$")
    return (rf"\textbf{{{shown}}}" if text == best and not row.backwards else shown) + (
        rf"\rlap{{$^{{{marks}}}$}}" if marks else ""
    )


def _caption(comparisons: Sequence[TaskComparison], has_published: bool) -> str:
    looks = ", ".join(str(comparison.rows[0].looks or 1) for comparison in comparisons)
    sentences = [
        r"PGDL scores ($\times 100$), with the best in bold.",
        rf"$^{{\dagger}}$Could be luck: not above both levels for the best of $k$ tries ($k$ = {looks}).",
        r"$^{\downarrow}$Falls as the gap rises.",
        *(
            rf"$^{{*}}${escape(comparison.reference.caveat)}"
            for comparison in comparisons
            if comparison.reference.caveat
        ),
        *["Rows marked as published are their authors' figures, and were not computed here."] * has_published,
    ]
    return "\n".join(sentences)


def bibliography(keys: Iterable[str], version: str) -> str:
    entries = [
        _entry(
            "misc",
            "pgdl",
            {"key": "pgdl", "title": "{pgdl: a harness for predicting generalization}", "note": f"Version {version}"},
        )
    ]
    for key in dict.fromkeys(keys):
        paper = PAPERS[key]
        authors = " and ".join(f"{{{name}}}" if len(name.split()[-1]) == 1 else name for name in paper.authors)
        journal = paper.journal or f"arXiv preprint arXiv:{paper.arxiv}"
        entries.append(
            _entry(
                "article",
                key,
                {"author": authors, "title": f"{{{paper.title}}}", "journal": journal, "year": str(paper.year)},
            )
        )
    return "\n".join(entries)


def _entry(kind: str, key: str, fields: Mapping[str, str]) -> str:
    return f"@{kind}{{{key},\n" + "".join(f"  {name} = {{{text}}},\n" for name, text in fields.items()) + "}\n"
