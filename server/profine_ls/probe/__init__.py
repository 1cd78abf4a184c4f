"""Code that runs on the machine that trains, under the name `_profine_probe`.

It needs only the standard library of Python 3.9, and shares only `wire` with the server.
"""
