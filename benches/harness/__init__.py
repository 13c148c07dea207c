"""Load scenarios that run Splitway and its peers as real processes on loopback."""


class BenchError(Exception):
    """The run failed, or its figures cannot be trusted."""
