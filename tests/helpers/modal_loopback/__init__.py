"""A stand-in for Modal on 127.0.0.1, which the unmodified SDK talks to.

A Sandbox is a folder, and its commands are real local processes. It builds no images, it is no
security boundary, and its error replies are guesses at the real service's.
"""
