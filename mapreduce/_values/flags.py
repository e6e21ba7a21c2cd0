"""Check an argument that is True or False."""


def flag(name: str, value: object) -> bool:
    """Return `value` if it is a bool, and raise TypeError if not. Its truth is no guide, since "false" is true."""
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value
