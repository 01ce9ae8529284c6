"""Searching, storing, reading other tools' files, and supervising workers."""
