"""Kills a car, a station and a cloudlet with SIGKILL at random moments, over many rounds.

    python -m tests.crashes --kills 100 --seed 1

The processes, their SQLite files and the broker are real. A seed fixes the visits, the samples and
where each kill is aimed; the instruction that it lands on is up to the kernel.
"""
