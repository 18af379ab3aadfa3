"""The lattice schemes SABER, ML-KEM and Ring-Binary-LWE, their operations, and the CRC."""
