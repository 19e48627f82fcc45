from hostplane.components.component import Component

COMPONENT = Component("coredns", wanted=lambda _: False)
