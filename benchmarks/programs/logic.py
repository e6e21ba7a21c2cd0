"""The user's side of the click workloads, which every tool runs alike."""

import itertools


def click(line):
    user, stamp, _url, _size = line.split("\t")
    return user, int(stamp)


def visits(stamps):
    """Half an hour of silence ends a visit."""
    return 1 + sum(later - earlier > 1800 for earlier, later in itertools.pairwise(sorted(stamps)))


def by_user_and_hour(line):
    user, stamp, _url, size = line.split("\t")
    return (user, int(stamp) // 3600), int(size)


def as_dict(line):
    user, stamp, url, size = line.split("\t")
    return user, {"time": int(stamp), "url": url, "size": int(size)}


def under_long_prefix(line):
    user, stamp = click(line)
    return f"https://www.example.com/accounts/customers/active/by-identifier/{user}", stamp


def under_one_key(line):
    return "all", click(line)[1]


def dataclass_parser():
    """The class goes into the script's namespace, where a user's own would be."""
    import dataclasses
    import sys

    cls = sys.modules["__main__"].Click = dataclasses.make_dataclass("Click", ["time", "url", "size"])
    cls.__module__ = "__main__"

    def as_dataclass(line):
        user, stamp, url, size = line.split("\t")
        return user, cls(int(stamp), url, int(size))

    return as_dataclass


def grouping(workload):
    """A line's key and value, and what to make of a key's values."""
    if workload == "dataclass-values":
        return dataclass_parser(), lambda clicks: sum(click.size for click in clicks)
    return {
        "sessions": (click, visits),
        "tuple-keys": (by_user_and_hour, sum),
        "dict-values": (as_dict, lambda clicks: sum(click["size"] for click in clicks)),
        "long-prefix": (under_long_prefix, visits),
        "hot-key": (under_one_key, lambda stamps: sum(stamp % 2 for stamp in stamps)),
    }[workload]
