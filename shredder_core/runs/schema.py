"""The tables and indexes of the store's database."""

FORMAT = 1

# `jobs` has a row for each job, from its submission until it is deleted.
#
#   payload  The task's arguments, as JSON.
#   result   JSON: the final result, or the result so far while the job runs.
#   ticket   The order of arrival: each job gets a higher number than every job in the table.
#   turn     The round in which the job may start. Each asker gets one job a round, so a visitor who submits forty
#            jobs does not hold up one who submits a single job. Jobs start in order of turn, then of ticket.
#   width    How many of the machine's slots the job takes while it runs (see system/cores.py).
#   remote   1 if it runs on a Dask cluster, where it takes none of the machine's slots.
#   owner    The process that submitted the job, and alone may start it (see system/locks.py).
#   cancel   1 once someone has asked to cancel a running job. Its owner then stops it.
#
# `askers` has a row for each job and each asker of it, since identical requests share one job. It decides whose
# turns a job uses, and who may cancel or delete it.
#
#   visitor  A visitor of the dashboard, or the job's owner if a command or the API submitted it.
#   waiting  0 if the visitor asked only for an earlier attempt that failed or was cancelled. They cannot cancel
#            the retry, but a guest still cannot delete its result without them.
TABLES = (
    """CREATE TABLE jobs (
        id TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        payload TEXT NOT NULL,
        status TEXT NOT NULL,
        result TEXT,
        error TEXT,
        stage TEXT,
        progress REAL NOT NULL DEFAULT 0,
        created TEXT NOT NULL,
        ticket INTEGER NOT NULL,
        turn INTEGER NOT NULL,
        width INTEGER NOT NULL,
        remote INTEGER NOT NULL,
        owner TEXT NOT NULL,
        cancel INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX jobs_by_status ON jobs (status, turn, ticket)",
    """CREATE TABLE askers (
        job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
        visitor TEXT NOT NULL,
        waiting INTEGER NOT NULL,
        PRIMARY KEY (job, visitor)
    )""",
    "CREATE INDEX askers_by_visitor ON askers (visitor)",
    f"PRAGMA user_version = {FORMAT}",
)

# These tables are no part of the format. A store gets them when it is opened, and earlier versions ignore them.
#
#   checksums     A row for each finished job, by which a change to its request or its result is noticed. It
#                 is OUTDATED for a follow-up job whose run has since learned another defence.
#   kept_results  The result of a finished job that is being done again to repair it.
ADDED_TABLES = {
    "checksums": "(job TEXT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, crc INTEGER NOT NULL)",
    "kept_results": "(job TEXT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, result TEXT, created TEXT NOT NULL)",
}
ROW_CHECKSUM = "crc32(CAST(id || kind || payload || coalesce(result, '') AS BLOB))"
OUTDATED = -1
"""No row has this checksum, so a job that is given it needs a repair until one finishes."""

# A repair that does not finish gives its job the old result back, with the reason in `error`. As a trigger, this holds
# however the job ends, and whichever version of Shredder finds that its owner has died.
TRIGGERS = {
    "end_repair": """AFTER UPDATE OF status ON jobs
        WHEN new.status NOT IN ('queued', 'running') AND new.id IN (SELECT job FROM kept_results)
        BEGIN
            UPDATE jobs SET
                status = 'finished',
                (result, created) = (SELECT result, created FROM kept_results WHERE job = new.id),
                error = coalesce(new.error, 'It was ' || new.status || '.'),
                progress = 1
            WHERE id = new.id AND new.status != 'finished';
            DELETE FROM kept_results WHERE job = new.id;
        END""",
}


def json_field(column: str, path: str) -> str:
    """Return the SQL for a value inside a column of JSON. It is NULL if the column is damaged."""
    return f"CASE WHEN json_valid({column}) THEN json_extract({column}, '$.{path}') END"


# These only make queries fast, and are no part of the format: SQLite keeps them up to date for any version of
# Shredder. A row's later columns lie behind its long `result`, so each index holds all that its queries read.
INDEXES = {
    "jobs_by_kind": "jobs (kind, ticket, id, status)",
    "jobs_by_id": "jobs (id, status, ticket, created, owner)",
    "runs_by_scenario": "jobs (kind, {}, ticket, id, status) WHERE kind = 'run'".format(
        ", ".join(json_field("payload", name) for name in ("scenario", "fingerprint", "cut"))
    ),
}
