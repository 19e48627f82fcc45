from hostplane.operator.context import Step


class Extensions(Step):
    pass
