"""A policy at work: on a table of open episodes, behind HTTP, and in a trial."""
