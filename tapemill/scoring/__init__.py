"""Compares transcripts with references: error rates, their uncertainty, and common errors."""
