"""NATS JetStream. Nothing here is ever the only record of work."""
