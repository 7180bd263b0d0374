"""Codabench's REST calls. Those that are safe to repeat are retried; a POST never is."""

import contextlib
import io
import zipfile
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry

from pgdl_ingestion.files import InputError

DEFAULT_URL = "https://www.codabench.org"
_TIMEOUT_SECONDS = (20, 120)
_MAX_REASON = 300
_MAX_PAGES = 1000
_MAX_LOG_BYTES = 2**16


class PlatformError(InputError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def refused(self) -> bool:
        """The platform answered, and did nothing. After any other failure the call may have taken effect."""
        return self.status is not None and 400 <= self.status < 500 and self.status not in (408, 429)


class Client:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        parts = urlsplit(self.url)
        if parts.scheme != "https" and not (
            parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        ):
            raise InputError(f"{url}: would carry the token unencrypted. Give an https:// address.")
        self._secrets: list[str] = []
        self._api, self._storage = _session(), _session()  # the storage session never holds the token

    def use_token(self, token: str) -> None:
        if not (token.isascii() and token.isprintable() and token):
            raise InputError("The token is empty or has characters that no token has. Copy it again.")

        def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"Token {token}"
            return request

        self._secrets.append(token)
        self._api.auth = authorise  # as a header it would lose to an entry in ~/.netrc

    def log_in(self, username: str, password: str) -> None:
        self._secrets.append(password)
        self.use_token(self._call("POST", "api-token-auth/", {"username": username, "password": password})["token"])

    def phases(self, competition: int) -> list[dict[str, Any]]:
        return self.competition(competition)["phases"]

    def competition(self, competition: int) -> dict[str, Any]:
        return self._call("GET", f"competitions/{competition}/")

    def refusal(self, phase: int) -> str | None:
        """Why no submission can be made now, if that is so."""
        answer = self._call("GET", f"can_make_submission/{phase}/")
        return None if answer["can"] else str(answer.get("reason") or "no reason given")

    def store(self, file_name: str, content: bytes) -> str:
        """Uploads a zip, which spends no submission quota, and returns its key."""
        # No `name`: the platform refuses one that the user has used before.
        about = {"request_sassy_file_name": file_name, "file_name": file_name, "file_size": len(content)}
        dataset = self._call("POST", "datasets/", {"type": "submission", **about})
        headers = {"Content-Type": "application/zip", "x-ms-blob-type": "BlockBlob"}
        self._send(self._storage, "PUT", dataset["sassy_url"], data=content, headers=headers)
        self._call("PUT", f"datasets/completed/{dataset['key']}/")
        return dataset["key"]

    def submit(self, key: str, phase: int, facts: dict[str, Any] | None = None) -> int:
        """Spends quota."""
        answers = {"fact_sheet_answers": facts} if facts else {}
        return self._call("POST", "submissions/", {"data": key, "phase": phase, **answers})["id"]

    def submissions(self, phase: int) -> list[dict[str, Any]]:
        """Newer servers answer in pages. Only the query of the next one is used, so the token stays on this host."""
        found, query = [], f"phase={phase}"
        for _ in range(_MAX_PAGES):
            page = self._call("GET", f"submissions/?{query}")
            if not isinstance(page, dict):
                return page
            found += page["results"]
            if not (query := urlsplit(page.get("next") or "").query):
                break
        return found

    def submission(self, submission: int) -> dict[str, Any]:
        return self._call("GET", f"submissions/{submission}/")

    def logs(self, submission: int) -> dict[str, str]:
        """The platform's own, and the ingestion.log that holds the submission's prints."""
        details = self._call("GET", f"submissions/{submission}/get_details/")
        logs = {link["name"]: self._send(self._storage, "GET", link["data_file"]).text for link in details["logs"]}
        if details.get("prediction_result"):
            with contextlib.suppress(PlatformError, KeyError, zipfile.BadZipFile):  # ingestion may have left none
                content = self._send(self._storage, "GET", details["prediction_result"]).content
                with zipfile.ZipFile(io.BytesIO(content)).open("ingestion.log") as log:
                    log.seek(-_MAX_LOG_BYTES, io.SEEK_END)
                    logs["ingestion.log"] = log.read().decode(errors="replace")
        return logs

    def without_secrets(self, text: str) -> str:
        for secret in filter(None, self._secrets):
            text = text.replace(secret, "[hidden]")
        return text

    def _call(self, method: str, route: str, body: dict[str, Any] | None = None) -> Any:
        response = self._send(self._api, method, f"{self.url}/api/{route}", json=body, allow_redirects=False)
        try:
            return response.json()
        except ValueError:
            raise PlatformError(f"{self.url}: does not answer like Codabench. Check --url.") from None

    def _send(self, session: requests.Session, method: str, url: str, **arguments: Any) -> requests.Response:
        where = f"{method} {url.partition('?')[0]}"  # a storage URL's query is its signature
        try:
            response = session.request(method, url, timeout=_TIMEOUT_SECONDS, **arguments)
        except requests.RequestException as error:
            raise PlatformError(f"{where}: no answer ({type(error).__name__}). Check the connection.") from None
        if not response.ok:
            is_json = "json" in response.headers.get("Content-Type", "")
            reason = self.without_secrets(response.text if is_json else response.reason)[:_MAX_REASON]
            denied = session is self._api and response.status_code in (401, 403)
            fix = " Check the token, and that you are an approved participant." if denied else ""
            raise PlatformError(f"{where}: {response.status_code} {reason}.{fix}", response.status_code)
        return response


def _session() -> requests.Session:
    retry = Retry(
        3, allowed_methods=("GET", "PUT"), status_forcelist=(502, 503, 504), backoff_factor=0.3, raise_on_status=False
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session
