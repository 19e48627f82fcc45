"""Benchmarks: `python -m bench [AREA...]`. Each area is a module with `async def run(report, options)`."""
