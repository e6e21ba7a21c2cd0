"""`Dataset`: a chain of steps over rows, which is planned as ordinary jobs.

In the caller:

- `dataset` has the public class, and `arguments` checks what it is given. Each method adds a value of `steps`.
- `planner` fuses the steps into jobs, and `fields` works out which fields each job must read.
- `execution` runs those jobs as one group. `stored` keeps the rows between two of them, and `explain` describes them.

In a worker, `task_code` opens a job's steps as a `chain` of *operators*: those of `operators` and `broadcast`, and last
one of `emitters`, `distinct` or `joins`. `reducers` feeds the chain that follows a shuffle. `advice` adds to errors.

An operator's form for one row defines what its step means. `fusion` joins those forms into one function. Most operators
also have a form for a *block* of rows that are held as columns (`blocks`). It must give just the same rows, and may
decline any block, whose rows then take the rest of the chain one at a time.
"""

ACTIVITY = "stage"  # for the report
