"""The alerts that are on, and the outbox of their webhooks."""
