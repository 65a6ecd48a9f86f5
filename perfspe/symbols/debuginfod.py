"""Fetches binaries and debug files by build id, from the servers in DEBUGINFOD_URLS, into elfutils' cache."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

from perfspe.errors import OptionError
from perfspe.symbols.elf import read_build_id
from perfspe.symbols.files import shown
from perfspe.symbols.identity import same_build, unpadded

if TYPE_CHECKING:
    from urllib.request import Request

_CHUNK_BYTES = 1 << 20
_LIMITS = {"DEBUGINFOD_TIMEOUT": 30, "DEBUGINFOD_MAXTIME": 600, "DEBUGINFOD_MAXSIZE": 1 << 33}


class Debuginfod:
    """A server that fails is not asked again, since a capture can name hundreds of binaries."""

    def __init__(self) -> None:
        self._servers = os.environ.get("DEBUGINFOD_URLS", "").split()
        if not self._servers or not all(url.startswith(("http://", "https://")) for url in self._servers):
            raise OptionError(
                "--debuginfod needs DEBUGINFOD_URLS to list http or https servers, between spaces"
            )
        self._silence_seconds, self._most_seconds, self._most_bytes = map(_limit, _LIMITS)
        self._failures: dict[str, str] = {}

    def fetch(self, build_id: bytes, kind: str, report: Callable[[str], None]) -> str | None:
        """Returns the path of a "debuginfo" or an "executable". `report` hears of servers that went wrong."""
        if not any(build_id):
            return None
        spelling = unpadded(build_id).hex()
        path = os.path.join(_cache_directory(), spelling, kind)
        if same_build(build_id, read_build_id(path)):
            return path
        for server in self._servers:
            if server not in self._failures:
                problem = self._download(server, f"buildid/{spelling}/{kind}", build_id, path)
                if same_build(build_id, read_build_id(path)):
                    return path
            if problem := self._failures.get(server) or problem:
                # A URL can hold a password.
                report(f"{shown(server.rpartition('@')[2])} {problem}")
        return None

    def _download(self, server: str, resource: str, build_id: bytes, path: str) -> str | None:
        """Returns what was wrong with this one file, if anything."""
        import tempfile
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import urlopen

        try:
            with urlopen(_request(server, resource), timeout=self._silence_seconds) as response:
                os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as staging:
                    with open(staged := os.path.join(staging, "download"), "wb") as file:
                        if problem := self._copy(response.read1, file):
                            return problem
                    if response.length or not same_build(build_id, read_build_id(staged)):
                        return "sent a file that is cut short or of another build"
                    os.replace(staged, path)
        except HTTPError as error:
            return None if error.code == 404 else f"answered with error {error.code}"
        except (OSError, ValueError, HTTPException) as error:
            self._failures[server] = f"could not be used ({shown(str(getattr(error, 'reason', error)))})"
        return None

    def _copy(self, read: Callable[[int], bytes], file: BinaryIO) -> str | None:
        deadline = time.monotonic() + self._most_seconds
        while chunk := read(_CHUNK_BYTES):
            file.write(chunk)
            if file.tell() > self._most_bytes:
                return f"sent more than DEBUGINFOD_MAXSIZE, {self._most_bytes} bytes"
            if time.monotonic() > deadline:
                raise TimeoutError(f"it took more than DEBUGINFOD_MAXTIME, {self._most_seconds} s")
        return None


def _request(server: str, resource: str) -> "Request":
    """A user and a password in the URL become a header, which a redirect does not pass on."""
    from base64 import b64encode
    from urllib.parse import unquote_to_bytes
    from urllib.request import Request

    scheme, _, rest = server.rstrip("/").partition("://")
    credentials, _, location = rest.rpartition("@")
    request = Request(f"{scheme}://{location}/{resource}")
    if credentials:
        request.add_unredirected_header(
            "Authorization", f"Basic {b64encode(unquote_to_bytes(credentials)).decode()}"
        )
    return request


def _limit(variable: str) -> int:
    value = os.environ.get(variable) or "0"
    if not value.isdecimal() or len(value) > 12:
        raise OptionError(f"{variable} must be a whole number of at most 12 digits")
    return int(value) or _LIMITS[variable]


def _cache_directory() -> str:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("DEBUGINFOD_CACHE_PATH") or os.path.join(caches, "debuginfod_client")
