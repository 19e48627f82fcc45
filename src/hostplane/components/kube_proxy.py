from hostplane.components.component import Component

COMPONENT = Component("kube-proxy", wanted=lambda _: False)
