"""What every service runs on: settings, the broker, the HTTP shell, keys and telemetry."""
