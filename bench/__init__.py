"""Measures stethos against perf and samply. Run it with ./dev bench."""
