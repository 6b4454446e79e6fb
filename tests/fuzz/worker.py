"""One libFuzzer process. It notes each distinct exception and goes on. A hang ends it."""

import logging
import sys
import tempfile
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from random import Random

import atheris

MAX_INPUT_BYTES = 2**15
# Of a part that libFuzzer mutates.
MAX_GROWTH_BYTES = 16
SHARE_OF_FLIPS = 0.2
# libFuzzer favours its latest finds, which starves most decoders of a slow target.
SHARE_FROM_SEEDS = 0.3


def _flip(content):
    return atheris.Mutate(content, len(content) + MAX_GROWTH_BYTES)


def _write_dictionary(path, words):
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()[:64]) for word in words)
    path.write_text("".join(f'"{word}"\n' for word in ("\\x00", *escaped) if word))


def main(name, out, *options):
    with atheris.instrument_imports(include=["agent", "cloudlet", "cloudletchain", "common"]):
        from tests.fuzz.forms import Mutator
        from tests.fuzz.target import Target, name_of_finding

        target, out = Target(name), Path(out)
        scratch = Path(tempfile.mkdtemp(dir=out / "scratch"))
        # The readers import some of their parts only when they need them.
        for at, seed in enumerate(seeds := target.seeds()):
            (out / "corpus" / f"seed-{at}").write_bytes(seed)
            assert target.accepts(seed, scratch), f"seed {at} is refused"
    logging.disable()
    # numpy warns of an overflow, and goes on with infinity.
    warnings.simplefilter("error", RuntimeWarning)
    _write_dictionary(out / "words.dict", target.words)
    shortest = {}

    def run(data):
        try:
            target.accepts(data, scratch)
        except Exception as error:
            if len(data) < shortest.get(finding := name_of_finding(error), MAX_INPUT_BYTES + 1):
                shortest[finding] = len(data)
                (out / "findings" / finding).write_bytes(data)
                (out / "findings" / f"{finding}.txt").write_text(
                    traceback.format_exc(), errors="replace"
                )

    def mutate(data, max_size, seed):
        mutator = Mutator(Random(seed), target.words, _flip)
        if mutator.random.random() < SHARE_FROM_SEEDS:
            data = mutator.random.choice(seeds)
        if mutator.random.random() > SHARE_OF_FLIPS:
            # Earlier flips may have broken its syntax, or the new value may not fit the format.
            with suppress(Exception):
                return (data[:1] + target.decoder_of(data).form(data[1:], mutator))[:max_size]
        return (data[:1] + _flip(data[1:]))[:max_size]

    fixed = (f"-max_len={MAX_INPUT_BYTES}", f"-dict={out}/words.dict", str(out / "corpus"))
    atheris.Setup([sys.argv[0], *options, *fixed], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
