from hostplane.api.model import Model, Reference


class Backup(Model, frozen=True):
    def secrets(self) -> list[Reference]:
        return []

    def check(self) -> None:
        pass


class Restore(Model, frozen=True):
    pass


class BackupStatus(Model, frozen=True):
    pass
