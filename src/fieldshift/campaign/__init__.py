"""Configs, input files, jobs and stored results."""
