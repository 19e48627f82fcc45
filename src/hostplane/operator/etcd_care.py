from hostplane.operator.context import Step


class EtcdCare(Step):
    pass
