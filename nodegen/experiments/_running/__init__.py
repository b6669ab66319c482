"""Split a sweep into tasks, run them on cores or on a cluster, and follow their progress."""
