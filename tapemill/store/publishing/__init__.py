"""Mirrors the tables and transcripts of an output folder to S3 or to another folder."""
