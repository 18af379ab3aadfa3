"""Holds the fitted models against fresh ngspice runs of the chained blocks.

Each check is a paired read: one read of a real decryption on a new chip, made twice from the same draws,
once by ngspice and once by the models. Since the draws are shared, a few hundred reads show a model's error.

- ``drawn_read`` picks the read and the chip.
- ``random_errors`` draws its errors, and pushes half of all reads out to where codes are wrong.
- ``paired_read`` makes the read both ways, and takes the difference block by block.
- ``paired_converters`` does that for its converter.
- ``chained_runs`` has the workers make the reads.
- ``verdicts`` judges them.
"""
