"""references.bib."""

from collections.abc import Iterable, Mapping

from pgdl.submissions.literature import PAPERS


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
