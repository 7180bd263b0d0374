"""Opens a zip on disk or on a server. fsspec makes the range requests; this adds patience with cut connections."""

import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import fsspec
import tenacity

from pgdl_ingestion.files import InputError, require_content

Result = TypeVar("Result")

REQUEST_BYTES = 16 * 2**20
_LEAST_REQUEST_BYTES = 2**12
_CUTS = (OSError, aiohttp.ClientError)
_ATTEMPTS = 11
_FIRST_PAUSE_SECONDS = 0.02  # doubles with each failure in a row, to 20 s in all
_SILENCE_SECONDS = 60


class _RemoteFile(io.RawIOBase):
    """Asks for less after each cut, so that it advances on any connection that carries something."""

    def __init__(self, url: str) -> None:
        timeout = aiohttp.ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
        self._server = fsspec.filesystem("http", client_kwargs={"trust_env": True, "timeout": timeout})
        self._url, self._position, self._request_bytes = url, 0, REQUEST_BYTES
        self._size = self._patiently(lambda: self._server.size(url))
        if self._size is None:
            raise self._no_ranges()
        self._file = self._server.open(url, size=self._size, cache_type="none")

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        end = self._size if size is None or size < 0 else min(self._position + size, self._size)
        parts = []
        while self._position < end:
            parts.append(self._patiently(lambda: self._read_part(end)))
            self._position += len(parts[-1])
            self._request_bytes = min(self._request_bytes * 5 // 4, REQUEST_BYTES)
        return b"".join(parts)

    def _read_part(self, end: int) -> bytes:
        self._file.seek(self._position)
        wanted = min(end - self._position, self._request_bytes)
        try:
            if part := self._file.read(wanted):
                return part
            raise ConnectionError("the server sent nothing")
        except ValueError:  # how fsspec says that the server answered with the whole file
            raise self._no_ranges() from None
        except _CUTS:
            self._request_bytes = max(wanted // 2, _LEAST_REQUEST_BYTES)
            raise

    def _patiently(self, request: Callable[[], Result]) -> Result:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, _CUTS) and not _refusal(error)),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=tenacity.wait_exponential(_FIRST_PAUSE_SECONDS),
            reraise=True,
        )
        try:
            return retrying(request)
        except _CUTS as error:
            if status := _refusal(error):
                raise InputError(f"{self._url}: the server answers {status}. Check the address.") from None
            cause = error.__cause__ or error
            raise InputError(f"{self._url}: the connection keeps failing ({cause}). Run again to resume.") from None

    def _no_ranges(self) -> InputError:
        return InputError(f"{self._url}: the server does not serve ranges. Download the zip, and give it to --from.")


def _refusal(error: BaseException) -> int | None:
    """The status, if it is one that no retry will change."""
    status = getattr(error.__cause__ or error, "status", None)
    return status if status in (401, 403, 404, 410) else None


@contextmanager
def open_archive(source: str) -> Iterator[zipfile.ZipFile]:
    file: Any
    if source.startswith(("http://", "https://")):
        file = _RemoteFile(source)
    else:
        file = Path(source).expanduser()
        require_content(file)
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        raise InputError(f"{source}: not a zip, or a truncated one. Check the address, or download it again.") from None
    with archive:
        yield archive
