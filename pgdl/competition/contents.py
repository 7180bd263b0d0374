"""What a zip holds: no credential and no file from outside the submission, unless the user asks for it by name."""

import contextlib
import io
import re
import shlex
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath

from pgdl_ingestion.files import InputError
from pgdl_ingestion.submission import MAX_BYTES, MAX_FILES, Submission

_SCANNED_BYTES = 2**24  # of each file

_NAME = re.compile(
    r"""(^|/)(kaggle\.json|id_(rsa|dsa|ecdsa|ed25519)|[._]?netrc|\.?pgpass)$
    |\.(pem|key|p12|pfx|ppk|jks|keystore|keytab|kdbx|env)$
    |(^|[/_. -])(secrets?|credentials?|passwords?|api_?keys?)($|[/_. -])
    |(^|[/_. -])token(\.(txt|json|pickle))?$""",
    re.VERBOSE | re.IGNORECASE,
)
_RANDOM = rb"((?=[a-z]{0,99}\d)(?=\d{0,99}[a-z])[a-z\d]{16}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})"
_SECRET = rb"(passw(or)?d|secret|(api|access|secret)[_-]?key|(access|api|auth|codabench|hf|hub|refresh)[_-]?token)"
_IS = rb"""[\\"'\]]{0,3}[ \t]{0,9}[:=][ \t]{0,9}"""
_KNOWN_KEYS = re.compile(
    rb"PRIVATE KEY( BLOCK)?-----|PuTTY-User-Key-File"
    rb"|\b(A[KS]IA[A-Z\d]{16}|(hf|gh[opsur])_[A-Za-z\d]{20}|(github_pat_|glpat-|xox.-|sk-|AIza)[\w-]{20})"
)
# These are for text in lower case, which is far quicker than ignoring the case.
_IN_ANY_FILE = [
    re.compile(rb"://[^\s/:@]{1,99}:[^\s/@{$<]{1,99}@"),  # a password in an address
    re.compile(rb"(key|token|secret|auth\w{0,9})s?%s[\\\"']{0,2}[\w+/ .-]{0,24}?%s" % (_IS, _RANDOM)),
    re.compile(rb"""%s%s\\?["'][^\s"'{<]{4,99}["']""" % (_SECRET, _IS)),
    re.compile(rb"""(?s)"username".{1,99}"key"|login\s+\S{1,99}\s+password\s"""),  # Kaggle's, and netrc
    re.compile(rb"\A\s{0,9}[\w+/.-]{0,24}?%s[\w+/=.-]{0,999}\s{0,9}\Z" % _RANDOM),  # a file of one key
]
# In a configuration file, a value needs no quotes. A vocabulary has these words too, with numbers.
_UNQUOTED = re.compile(rb"(?m)%s[ \t]{0,9}[:=][ \t]{0,9}(?!\d+\s*$)[^\s\"'$<]{4,99}\s*$" % _SECRET)


def require_nothing_private(submission: Submission, include: Collection[str]) -> None:
    """`include` names the files and folders that may go in all the same."""
    folder, root = submission.folder, Path(submission.source or "")
    outside = [name for name in submission.files if folder and not (folder / name).resolve().is_relative_to(root)]
    _refuse(submission.name, outside, include, "leads outside the folder by a symbolic link. Remove the link")
    require_no_credentials(submission.name, submission.files, include)


def require_no_credentials(title: str, files: Mapping[str, bytes], include: Collection[str]) -> None:
    found = [name for name, content in files.items() if any(_is_credential(*own) for own in _parts(name, content))]
    _refuse(title, found, include, "seems to hold a password, a key or a token. Move that out of the submission")


def _refuse(title: str, names: list[str], include: Collection[str], fault: str) -> None:
    unasked = sorted(name for name in names if not any(PurePosixPath(name).is_relative_to(own) for own in include))
    if unasked:
        others = f" The same holds for {', '.join(map(_printable, unasked[1:6]))}." if unasked[1:] else ""
        first = _printable(unasked[0])
        raise InputError(f"{title}: {first} {fault}, or send it with --include {shlex.quote(first)}.{others}")


def _parts(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """The file, and if it is a zip, such as an earlier one of this folder, its members."""
    yield name, content
    if name.lower().endswith(".zip"):
        with contextlib.suppress(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            yield from members_of(content).items()


def _is_credential(name: str, content: bytes) -> bool:
    text = content[:_SCANNED_BYTES].replace(b"\0", b"")  # so that UTF-16 matches too
    lower = text.lower()
    if _KNOWN_KEYS.search(text) or any(pattern.search(lower) for pattern in _IN_ANY_FILE):
        return True
    return not name.endswith(".py") and bool(_NAME.search(name) or _UNQUOTED.search(lower))


def members_of(content: bytes) -> dict[str, bytes]:
    """Hidden files too, and of each only the part that is scanned."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_BYTES:
            raise InputError(f"A zip inside the submission holds more than {MAX_FILES} files or 1 GB. Remove it.")
        return {member.filename: archive.open(member).read(_SCANNED_BYTES) for member in members}


def listing(content: bytes) -> str:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
    lines = [f"{member.file_size:>12,}  {_printable(member.filename)}" for member in members]
    return "\n".join([f"The zip holds {len(members)} files, with these sizes in bytes:", *lines])


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)
