"""Candidate learners: trained side by side, scored on validation episodes, and one chosen."""
