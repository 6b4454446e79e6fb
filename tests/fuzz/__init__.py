"""Coverage-guided fuzzing, with atheris, of every decoder that the project wrote.

    python -m tests.fuzz wire ocpp --seconds 60

Each module of `targets` lists its DECODERS, and may list WORDS that its formats give a meaning to.
An input's first byte picks the decoder. Only `worker` needs atheris.
"""
