from hostplane.components.component import Component

COMPONENT = Component("azure-cloud", wanted=lambda _: False)
