"""What every process shares: schemas, settings, the store and the queues."""
