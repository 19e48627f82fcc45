"""Workers on this machine.

Each cluster has one program, `python -m hostplane.machines.local`, that plays the part of a cloud: it holds the
network, runs the machines and keeps their images. The provider and the commands ask it over a private socket.
"""
