"""What a job is doing, and what it did: status, progress bars and the HTML report, all from events."""

REPORT_MARK = '<meta name="generator" content="mapreduce">'
