"""One door: its rules, the state machine of a visit, the session that runs it, and the commit of a decision."""
