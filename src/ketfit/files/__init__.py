"""Bytes in and out of files. It knows no physics."""
