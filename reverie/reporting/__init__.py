"""Stored results in words and pictures. Nothing here needs torch, or decides anything again."""
