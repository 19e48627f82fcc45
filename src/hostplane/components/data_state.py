import msgspec


class DataState(msgspec.Struct):
    pass
