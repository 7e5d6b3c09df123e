"""Each feature's own reads and writes, in a module or a folder of its name."""
