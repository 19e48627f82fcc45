"""A small kopf operator: it answers each Greeting in its status."""

import kopf


@kopf.on.create("greetings")
def greet(spec, patch, **_):
    patch.status["message"] = f"Hello, {spec['name']}!"
