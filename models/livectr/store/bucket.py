"""A store's objects under a prefix in an S3 bucket."""

import contextlib
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial

from livectr.errors import LivectrError
from livectr.store import file
from livectr.store.snapshot import Snapshot

try:
    from obstore.exceptions import AlreadyExistsError, BaseError
    from obstore.store import S3Store
except ImportError:
    raise LivectrError('An s3:// store needs the extra `s3`. In a clone of livectr: pip install ".[s3]"') from None

_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
)


class Bucket:
    def __init__(self, url: str) -> None:
        if not re.fullmatch(r"s3://[\w.-]+(/.*)?", url):  # The URL is not shown, as it may hold a password.
            raise LivectrError("A store is a folder, or s3://BUCKET/PREFIX.")
        # Given none, obstore would ask a cloud's metadata address, and fail slowly and obscurely anywhere else.
        if not any(map(os.environ.get, _CREDENTIALS)):
            raise LivectrError(
                f"There are no credentials for {url}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or, "
                f"for a role, one of {', '.join(_CREDENTIALS[1:])}."
            )
        self._url = url.rstrip("/")
        try:
            self._store = S3Store.from_url(
                url,
                # A checkpoint may take minutes, so it is silence that ends a request. Callers try again themselves.
                client_options={"allow_http": True, "connect_timeout": "3s", "read_timeout": "30s", "timeout": "15m"},
                retry_config={"max_retries": 2},
            )
        except (BaseError, ValueError) as error:
            raise LivectrError(f"Cannot use {url}: {str(error).splitlines()[0]}") from None

    def names(self, folder: str) -> list[str]:
        with self._asking(folder):
            return [found["path"].rpartition("/")[2] for found in self._store.list(folder).collect()]

    def size(self, name: str) -> int:
        with self._asking(name):
            return self._store.head(name)["size"]

    def get(self, name: str) -> bytes | None:
        try:
            return self._start(name, None)
        except FileNotFoundError:
            return None

    def put(self, name: str, contents: bytes) -> None:
        with self._asking(name):
            self._store.put(name, contents)

    def put_if_absent(self, name: str, contents: bytes) -> None:
        with self._asking(name), contextlib.suppress(AlreadyExistsError):
            self._store.put(name, contents, mode="create")

    def delete(self, name: str) -> None:
        with self._asking(name):
            self._store.delete(name)

    def read(self, name: str) -> AbstractContextManager[Snapshot]:
        return file.download(f"{self._url}/{name}", partial(self._start, name))

    def write(self, name: str, snapshot: Snapshot, *, durable: bool) -> int:
        self.put(name, contents := file.encode(snapshot))
        return len(contents)

    def _start(self, name: str, size: int | None) -> bytes:
        """Return up to `size` bytes from an object's start, or all of it."""
        try:
            with self._asking(name):
                return bytes(self._store.get(name, options={"range": (0, size)} if size else {}).bytes())
        except OSError as error:
            if "InvalidRange" not in str(error):
                raise
            return b""  # An empty object has no range.

    @contextlib.contextmanager
    def _asking(self, name: str) -> Iterator[None]:
        """Keep only an error's code: S3 echoes a request that it refuses, with its session token."""
        try:
            yield
        except FileNotFoundError:
            raise FileNotFoundError(f"{self._url}/{name} does not exist") from None
        except BaseError as error:
            answer = re.search(r"<Code>(\w+)<", str(error)) or re.search(r"status code: (\d+)", str(error))
            raise OSError(f"{self._url} answered {answer[1]}" if answer else f"{self._url} cannot be reached") from None
