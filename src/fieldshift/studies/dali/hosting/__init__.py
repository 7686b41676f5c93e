"""A user's functions: run in processes of their own, and measured to tell when they change.

These modules are imported at every start of such a process, so they import little but NumPy.
"""
