"""Samples of what each release has stored. They are never edited; a new format adds a new sample."""

import json
from pathlib import Path

import msgspec
import pytest

from hostplane import formats
from hostplane.cli.target import Choice
from hostplane.components.record import Record
from hostplane.errors import HostplaneError
from hostplane.kube.applier import covers
from hostplane.programs.program import Group
from hostplane.runtimes.processes.folder import _Kept

TYPES = {"record": Record, "site": _Kept, "programs": Group, "use": Choice}
each_sample = pytest.mark.parametrize(
    "sample", sorted(Path(__file__).parent.glob("*.json")), ids=lambda path: path.name
)


@each_sample
def test_it_opens_whole(sample):
    opened = formats.decode(sample.read_bytes(), TYPES[sample.name.partition("-")[0]], sample)
    assert covers(json.loads(msgspec.json.encode(opened)), json.loads(sample.read_bytes()))


@each_sample
def test_a_newer_or_damaged_one_is_refused_by_name(sample):
    type_, newer = TYPES[sample.name.partition("-")[0]], json.dumps(json.loads(sample.read_bytes()) | {"format": 99})
    with pytest.raises(HostplaneError, match="the file has format 99, from a newer hostplane"):
        formats.decode(newer.encode(), type_, "the file")
    with pytest.raises(HostplaneError, match="the file is damaged"):
        formats.decode(sample.read_bytes()[:-5], type_, "the file")
