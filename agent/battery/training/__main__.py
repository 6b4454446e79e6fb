"""The training child: answers each job on standard input with its steps, until the input ends."""

import os
import sys

import msgspec
import torch

from agent.battery.job import LENGTH_BYTES, Job, framed
from agent.battery.training.dp_sgd import run_job

# It must not hold up the agent, nor the car's other work.
os.nice(10)
torch.set_num_threads(1)
# oneDNN compiles code as it runs, which the unit's MemoryDenyWriteExecute= forbids.
torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
while length := sys.stdin.buffer.read(LENGTH_BYTES):
    job = msgspec.msgpack.decode(sys.stdin.buffer.read(int.from_bytes(length)), type=Job)
    steps = run_job(job, noise_multiplier=job.terms.noise_multiplier)
    sys.stdout.buffer.writelines(map(framed, steps))
    sys.stdout.buffer.flush()
