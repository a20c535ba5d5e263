"""Cloud Storage's resumable uploads. The library's own never ask the server what arrived before a connection broke."""

from typing import IO

from google.api_core import exceptions as api
from google.cloud.storage import Blob

from shardline.core.storage.cloud.gcs.client import Restart, RetryPolicy

MOST_BYTES_AT_ONCE = 2**21  # a smaller object takes one request
SMALLEST_CHUNK = 2**18  # every chunk but the last has to be a multiple of this
LARGEST_CHUNK = 2**24
SILENCE_SECONDS = 60
_INCOMPLETE = 308


def upload_in_chunks(blob: Blob, file: IO[bytes], length: int, if_generation_match: int | None) -> str:
    """Store the first `length` bytes of `file`, and return the object's generation."""
    session = blob.create_resumable_upload_session(
        size=length, if_generation_match=if_generation_match, retry=RetryPolicy()
    )
    arrived = 0
    chunk_bytes = LARGEST_CHUNK // 4
    has_failed = False

    def put(chunk: bytes) -> str | None:
        """The generation, once the object is whole. An empty chunk only asks how much has arrived."""
        nonlocal arrived
        span = f"{arrived}-{arrived + len(chunk) - 1}" if chunk else "*"
        headers = {"Content-Range": f"bytes {span}/{length}"}
        answer = blob.client._http.put(session, chunk, headers=headers, timeout=SILENCE_SECONDS)
        if answer.status_code in (404, 410):
            raise Restart("the server has forgotten the upload")
        if not answer.ok:
            raise api.from_http_response(answer)
        if answer.status_code != _INCOMPLETE:
            return str(answer.json()["generation"])
        last = int(answer.headers.get("Range", "0").rpartition("-")[2])
        arrived = last + 1 if last else 0  # emulators say "0-0" for nothing
        return None

    def send_the_rest() -> str:
        nonlocal chunk_bytes, has_failed
        try:
            generation = put(b"") if has_failed else None
            while generation is None:
                start = file.seek(arrived)
                generation = put(file.read(min(chunk_bytes, length - start)))
                if generation is None and arrived <= start:
                    raise ConnectionError("the server kept nothing of a chunk")
                chunk_bytes = min(2 * chunk_bytes, LARGEST_CHUNK)
            return generation
        except Exception:
            has_failed = True
            chunk_bytes = max(chunk_bytes // 4, SMALLEST_CHUNK)  # a proxy may pass on only whole requests
            raise

    return RetryPolicy(lambda: arrived)(send_the_rest)()
