"""Write a URL to disk without its login, and put the login back when the URL is read again.

`ftp://ann:secret@host/out` is written as `ftp://***1c0ffee5@host/out`, with a checksum of the user's name. Any process
that has itself been given a URL for that user and host can restore it.
"""

import re
import zlib

# What precedes the @ in an Azure URL is the name of a container.
_LOGIN = re.compile(r"(?!(?:abfss?|az|wasbs?)://[^/:]*@)(?<![\w+.-])([\w+.-]+://)([^/]+)@([^/@]*)")
_MASK = "***"

known_logins: dict[str, str] = {}  # the start of each URL up to its path, by its masked form


def mask(location: str) -> str:
    """Return the location without its login, which this process remembers."""

    def masked(match: re.Match[str]) -> str:
        scheme, login, host = match.groups()
        user = login.partition(":")[0]
        start = f"{scheme}{_MASK}{zlib.crc32(user.encode()):08x}@{host}"
        known_logins[start] = match[0]
        return start

    return _LOGIN.sub(masked, location)


def unmask(location: str) -> str:
    """Return a masked location with its login. Raise PermissionError if this process does not know the login."""

    def restored(match: re.Match[str]) -> str:
        if match[0] not in known_logins:
            raise PermissionError(f"an interrupted job also wrote to {location}, for which this job has no login")
        return known_logins[match[0]]

    return _LOGIN.sub(restored, location)
