"""The lowest floor: connections, the scope, the clock, paging, outages and migrations."""
