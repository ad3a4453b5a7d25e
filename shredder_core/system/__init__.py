"""Files, the cache, downloads, locks, processes, sockets and cores. Nothing here knows about networks or defences."""
