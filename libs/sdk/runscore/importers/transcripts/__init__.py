"""Reads the transcripts that coding agents keep, and chats, as events."""
