"""One running door: its session, its worker, its publisher, and the commit of a decision."""
