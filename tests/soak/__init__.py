"""Runs a whole federation for half an hour, through kills, partitions and floods.

    python -m tests.soak --minutes 30 --seed 1

The daemons, their brokers, their files and the clock are real. A seed fixes the faults and the
visits; what each fault happens to interrupt is up to the kernel.
"""
