from hostplane.components.component import Component

COMPONENT = Component("external-cloud", wanted=lambda _: False)
