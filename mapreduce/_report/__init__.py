"""Show what a job is doing and what it did. All of it is built from the job's events and the scheduler's commands.

While a job runs, `status` sums them up, and `progress` passes that to the `bars` or to the user's callback. For the
HTML report, `history` and `profile` record them, and `page` renders them with the `charts` and a `diagnosis`. The
diagnosis is made of `findings`, such as an `imbalance`, each with those `cures` that fit the `facts` of the job.
"""

# Near the start of every report. A job replaces an existing file with its report only if the file has this.
REPORT_MARK = '<meta name="generator" content="mapreduce">'
