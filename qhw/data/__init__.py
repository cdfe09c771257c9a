"""Data: built-in sets and users' tables, split and scaled."""
