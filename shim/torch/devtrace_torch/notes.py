"""Sends findings to the trace, in the form that analyzer/checks/layer_finding.c reads."""

import collections
import json
import re

from . import native

Finding = dict[str, object]

_latest: collections.deque[Finding] = collections.deque(maxlen=16)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    """Without the characters that neither JSON's readers nor C's strings accept."""
    return _UNSTORABLE.sub("\ufffd", text)


def _storable_json(value: object) -> object:
    if isinstance(value, dict):
        return {key: _storable_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable_json(item) for item in value]
    return storable(value) if isinstance(value, str) else value


def send(note: Finding) -> None:
    native.note(json.dumps(_storable_json(note)))


def send_finding(finding: Finding, repeat: bool = False) -> None:
    _latest.append(finding)
    if repeat:
        send({"repeat": finding["site"]})
    else:
        send(finding)
        native.settle()


def take_findings() -> list[Finding]:
    """The findings since the last call, oldest first, for a notebook to show under its cell.

    They have no severity: whether the program survives is not known yet.
    """
    return [_latest.popleft() for _ in range(len(_latest))]
