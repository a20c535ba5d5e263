"""Read the files of a multipart form, as `curl -F`, HTML forms and HTTP libraries send them."""

import asyncio
from collections.abc import AsyncGenerator
from typing import NamedTuple

from starlette.datastructures import Headers, UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser

from shardline.tools.model.server.limits import MAX_IMAGES

SLICE_BYTES = 65_536


class Upload(NamedTuple):
    names: list[str]
    files: list[bytes]
    fields: dict[str, str]


async def read_upload(headers: Headers, body: bytes) -> Upload:
    """A body that is no form is one file without a name."""
    if not headers.get("content-type", "").lower().startswith("multipart/"):
        return Upload([""], [body], {})
    parser = MultiPartParser(headers, _slices(body))
    parser.spool_max_size = len(body)  # it would write large files to the disk
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise HTTPException(400, f"The form cannot be read: {error.message}") from None
    upload = Upload([], [], {})
    for field, value in form.multi_items():
        if not isinstance(value, UploadFile):
            upload.fields[field] = value
        elif value.filename or value.size:  # a browser also sends the inputs in which no file was chosen
            upload.names.append(value.filename or "")
            upload.files.append(await value.read())
    await form.close()
    if not upload.files:
        raise HTTPException(400, "The form holds no whole file. Send one as `curl -F image=@FILE` does.")
    if len(upload.files) > MAX_IMAGES:
        raise HTTPException(413, f"The form has more than the limit of {MAX_IMAGES} images. Split it.")
    return upload


async def _slices(body: bytes) -> AsyncGenerator[bytes, None]:
    """Other requests go on between them."""
    for start in range(0, len(body), SLICE_BYTES):
        yield body[start : start + SLICE_BYTES]
        await asyncio.sleep(0)
