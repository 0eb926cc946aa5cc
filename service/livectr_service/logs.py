"""Logs on standard error, for a person or as JSON."""

import json
import logging
from datetime import UTC, datetime


def set_up_logs(log_format: str, process: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json", process))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for ours in ("livectr", "livectr_service"):
        logging.getLogger(ours).setLevel(logging.INFO)
    # The client repeats every failed connection many times a second. The source says once what is wrong.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, process: str) -> None:
        super().__init__()
        self._as_json, self._process = as_json, process

    def format(self, record: logging.LogRecord) -> str:
        message, level = super().format(record), record.levelname.lower()
        time = datetime.fromtimestamp(record.created, UTC)
        if self._as_json:
            return json.dumps({"time": time.isoformat(), "level": level, "process": self._process, "message": message})
        prefix = "" if record.levelno == logging.INFO else f"{level}: "
        return f"{time.astimezone():%H:%M:%S} {self._process:<7} {prefix}{message}"
