"""A strict simulator of Azure Resource Manager. Start with `tests.arm.simulator.Simulator`.

It shares no code with `hostplane.azure`, so that a mistake there cannot be repeated here and pass.
"""
