"""The store, the queue and the pool. Only a worker imports torch."""
