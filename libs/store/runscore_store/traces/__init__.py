"""OpenTelemetry traces, whose spans are held until they can become events."""
