"""Parses text into typed ids, numbers, times and attributes, and rejects bad rows."""
