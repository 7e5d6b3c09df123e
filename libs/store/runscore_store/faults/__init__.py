"""Background work that keeps failing, kept where the service that `doctor` asks can read it."""
