"""Why a HostedControlPlane is not Ready, where commands need to tell."""

INVALID_SPEC = "InvalidSpec"
COMPONENT_FAILING = "ComponentFailing"
PROGRAMS_MISSING = "ProgramsMissing"
RECORD_LOST = "RecordLost"
BACKUP_FAILED = "BackupFailed"
OTHER_WORKERS = "OtherWorkers"
PAUSED = "Paused"
ASLEEP = "Asleep"

NEEDS_USER = {INVALID_SPEC, COMPONENT_FAILING, PROGRAMS_MISSING, RECORD_LOST, BACKUP_FAILED, OTHER_WORKERS}
"""Waiting longer would not help."""

AT_REST = {PAUSED, ASLEEP}
"""The cluster is as its spec asks, though not Ready."""
