"""Enrolment, fusion, calibration and the stopping rule: from audio to a verdict."""
