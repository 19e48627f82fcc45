"""What a control plane is made of. Components only describe: they do no I/O and never ask which runtime they are on."""
