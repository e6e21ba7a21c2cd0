"""Sessions, daily users and rejects, from lines like `2024-03-01T09:00 ann /home`:  daily_sessions.py LOG.gz..."""
from datetime import datetime, timedelta
from sys import argv
from mapreduce import Dataset, agg, emit_to, write, write_all
def parse(line):
    try:
        time, user, _page = line.split()
        yield {"user": user, "time": datetime.fromisoformat(time)}
    except ValueError:
        emit_to("rejects", None, line)
def sessions(user, visits):
    start = end = next(visits)["time"]
    for time in [*(visit["time"] for visit in visits), None]:
        if time is None or time - end > timedelta(minutes=30):
            yield {"user": user, "day": start.date(), "start": start, "end": end}
            start = time
        end = time
visits = Dataset(argv[1:], side_outputs={"rejects": write.lines("rejects")}).flat_map(parse)
write_all([(visits.group_by("user").map_groups(sessions, "time"), write.table("daily", "parquet", partition_by="day")),
    (visits.group_by(day=lambda visit: visit["time"].date()).agg(users=agg.count_distinct("user")), "users.csv")])
