"""The operating system: processes, signals, locks, clocks, and the limits of this machine."""
