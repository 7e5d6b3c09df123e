"""The client commands, a module for each group. They need none of the server's packages."""
