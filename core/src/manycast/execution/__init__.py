"""Running pieces of work on this machine, in worker processes that may crash or hang."""
