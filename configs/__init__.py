"""Typed settings, their profiles, and the errors that every layer raises."""
