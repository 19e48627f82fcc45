from hostplane.api.model import Resource

RESOURCES: list[Resource] = []
