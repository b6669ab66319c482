"""The one door through which a reader's model comes in, to be checked, copied and run."""
