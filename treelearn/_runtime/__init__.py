"""Threads and vector dispatch, shared by every kernel."""
