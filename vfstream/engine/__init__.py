"""The front end, the prompt check, enrolment and the stopping rule: from audio to a verdict."""
