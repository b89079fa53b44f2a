"""False accept rates that tests set, as a user could."""

BUILTIN_RATE = 0.035
"""For `--model none`, which at the default rate often asks the demo's owner again, or turns them away."""
