from hostplane.operator.context import Step


class EtcdMembers(Step):
    pass
