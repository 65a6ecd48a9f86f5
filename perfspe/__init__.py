"""Read Arm SPE captures."""
