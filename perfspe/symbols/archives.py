"""Libraries that Android maps straight out of an APK, which is a zip file. Their path is APK!/MEMBER."""

import struct
from typing import NamedTuple

from perfspe.symbols.files import open_regular

SEPARATOR = "!/"
_LOCAL_HEADER = struct.Struct("<26xHH")  # the lengths of the name and of the padding


class StoredMember(NamedTuple):
    name: str
    offset: int
    size: int


def stored_libraries(path: str) -> list[StoredMember]:
    """The libraries that lie in an archive uncompressed. There are none if it cannot be read."""
    import zipfile

    members = []
    try:
        with open_regular(path) as file, zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if entry.compress_type == zipfile.ZIP_STORED and entry.filename.endswith(".so"):
                    file.seek(entry.header_offset)
                    header_bytes = _LOCAL_HEADER.size + sum(
                        _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
                    )
                    members.append(
                        StoredMember(entry.filename, entry.header_offset + header_bytes, entry.file_size)
                    )
    except (OSError, ValueError, NotImplementedError, struct.error, zipfile.BadZipFile):
        return []
    return members


def read_member(path: str) -> bytes | None:
    archive, _, name = path.partition(SEPARATOR)
    for member in stored_libraries(archive):
        if member.name == name:
            with open_regular(archive) as file:
                file.seek(member.offset)
                return file.read(member.size)
    return None
