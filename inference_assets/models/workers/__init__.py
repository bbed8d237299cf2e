"""Run models' own code in worker processes, so that an exit, a crash or a hang ends only those."""
