"""Reads the files of events and of labels that the commands are given, and sends them."""
