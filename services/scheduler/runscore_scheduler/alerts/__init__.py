"""Checks the dashboards that have alerts, and delivers the webhooks."""
