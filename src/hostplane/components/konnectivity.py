from hostplane.components.component import Component

COMPONENT = Component("konnectivity", wanted=lambda _: False)
