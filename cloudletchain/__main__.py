"""The entry point, also as `python -m cloudletchain`."""

import sys
from pathlib import Path

from cloudletchain import running
from common.errors import InputError, first_of


def _split_config(argument: str) -> list[str]:
    return argument.split("=", 1) if argument.startswith("--config=") else [argument]


def main() -> None:
    try:
        match [part for each in sys.argv[1:] for part in _split_config(each)]:
            # The parser takes 10 MB, which a daemon would hold for good.
            case ["agent", "run", "--config", config]:
                running.run_agent(Path(config))
            case ["node", "run", "--config", config]:
                running.run_node(Path(config))
            case _:
                from cloudletchain.cli import app

                app()
    except* InputError as errors:
        print(f"cloudletchain: {first_of(errors)}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
