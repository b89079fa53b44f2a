"""From speech to scores: the `System` interface, and the neural, cohort and cross match systems."""
