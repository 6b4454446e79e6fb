"""A seeded fault simulator for real cloudlet cores. Run it with `python -m tests.simulator`.

A seed draws a `plan`. The `world` takes honest `node`s through its storms, over a bad `network`
and against `liars`, while the `referee` checks what they store and send.
"""
