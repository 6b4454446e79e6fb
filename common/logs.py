"""Log lines that suit journald: no time stamp, a priority, and one line whatever they quote."""

import logging
import os

# sd-daemon(3)
PRIORITIES = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}


def as_one_line(text: str) -> str:
    """With escapes for whatever a terminal would act on, or that would reorder the text."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class LineFormatter(logging.Formatter):
    def __init__(self, *, for_journal: bool) -> None:
        super().__init__("%(levelname)s %(name)s: %(message)s")
        self._for_journal = for_journal

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return as_one_line(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{PRIORITIES.get(record.levelname, 6)}>" if self._for_journal else ""
        # Only a traceback has more than one line.
        return "\n".join(prefix + as_one_line(line) for line in super().format(record).split("\n"))


def log_to_stderr(level: int) -> None:
    stream = os.fstat(2)
    # systemd.exec(5): the variable is inherited, so it counts only if it names this very stream.
    is_journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter(for_journal=is_journal))
    logging.basicConfig(level=level, handlers=[handler])
