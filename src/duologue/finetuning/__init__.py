"""Adapting a model of the default method to the calls of one site."""
