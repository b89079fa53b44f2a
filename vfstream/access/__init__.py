"""Who may pass, and when: a door's rules, hours and lockout, and the state machine of a visit. No I/O."""
