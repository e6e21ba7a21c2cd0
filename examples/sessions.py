"""Sessions by day, from logs with lines like `2024-03-01T09:00:00 ann /home`:  sessions.py LOG.gz..."""
from datetime import datetime, timedelta
from mapreduce import emit, emit_to, run, write

def visit(line):
    try:
        time, user, _page = line.split()
        emit(user, datetime.fromisoformat(time))
    except ValueError:
        emit_to("rejects", None, line)

def sessions(user, times):
    start = end = next(times)
    for time in [*times, None]:
        if time is None or time - end > timedelta(minutes=30):
            yield user, {"day": start.date(), "start": start, "end": end}
            start = time
        end = time
run(visit, sessions, sort_values=True, side_outputs={"rejects": write.lines("rejects")},
    output=write.table("sessions", "parquet", key="user", partition_by="day"))
