"""Uniform access to local files, object stores and HTTP URLs."""
