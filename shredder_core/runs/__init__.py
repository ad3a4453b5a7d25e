"""Queueing jobs, running them and keeping their results. Only a worker imports torch.

A page, a command or the API makes a `Task` (tasks.py) and gives it to its process's `Dispatcher`. The dispatcher
puts it in the `Queue`, where it is a `Job`: a row of the SQLite database that all processes share. When the job's
turn comes, the dispatcher starts it on an executor: the local pool, this very process (inline.py) or a Dask cluster.
The worker calls the handler for the job's kind, and the dispatcher records the result. The `Store` reads jobs back
as reports.
"""
