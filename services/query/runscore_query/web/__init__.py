"""What the features' routes and pages share: the shell, static files and macros."""
