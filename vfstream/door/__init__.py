"""Who may open which door, and when: state machines with no clock or socket of their own."""
