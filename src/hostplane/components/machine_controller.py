from hostplane.components.component import Component

COMPONENT = Component("machine-controller", wanted=lambda _: False)
