"""Refuses every address but loopback, in the tests and in each process that they start."""

import sys


def _only_loopback(event, arguments):
    host = None
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    if host not in (None, "127.0.0.1", "localhost", "::1"):
        raise ConnectionRefusedError(f"tests may not reach {host}")


sys.addaudithook(_only_loopback)
