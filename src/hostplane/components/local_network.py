from hostplane.components.component import Component

COMPONENT = Component("local-network", wanted=lambda _: False)
