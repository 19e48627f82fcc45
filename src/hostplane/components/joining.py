from hostplane.components.component import Component

COMPONENT = Component("joining", wanted=lambda _: False)
