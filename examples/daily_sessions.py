"""Turn logs into sessions, daily user counts and rejected lines:  python daily_sessions.py LOG.gz...

A line looks like `2024-03-01T09:00 ann /home`. A session ends after 30 minutes without a visit.
"""

import sys
from datetime import datetime, timedelta

from mapreduce import Dataset, agg, emit_to, write, write_all


def parse(line):
    try:
        time, user, _page = line.split()
        yield {"user": user, "time": datetime.fromisoformat(time)}
    except ValueError:
        emit_to("rejects", None, line)


def split_into_sessions(user, visits):
    sessions = []
    for visit in visits:
        if not sessions or visit["time"] - sessions[-1]["end"] > timedelta(minutes=30):
            sessions.append({"user": user, "day": visit["time"].date(), "start": visit["time"]})
        sessions[-1]["end"] = visit["time"]
    return sessions


visits = Dataset(sys.argv[1:], side_outputs={"rejects": write.lines("rejects")}).flat_map(parse)
sessions = visits.group_by("user").map_groups(split_into_sessions, sort_by="time")
daily_users = visits.group_by(day=lambda visit: visit["time"].date()).agg(users=agg.count_distinct("user"))

write_all([(sessions, write.table("daily", "parquet", partition_by="day")), (daily_users, "users.csv")])
