"""Computes failure rates that are too small to sample.

Call ``failure_rate.failure_tail``. The method is an approximation: docs/tails.md says how accurate it is, and
which rates it marks. It follows an error from the cells to the end of the retries, in five steps.

1. **The analog error of one conversion** (in ``conversion``). Keys and inputs put a conversion in one of some
   *states*. In each state its error is a bias, plus a part that is *fixed* for a chip and an input, plus a
   part that is *fresh* in every read.

   - ``operand_statistics`` samples how often cells are ON and rows are driven.
   - ``read_counts`` turns that into the distribution of a read's count.
   - ``cell_errors`` tabulates one cell's error, and ``distributions`` adds up those of many cells.
   - ``circuit_moments`` measures what the fitted wires, TIAs, SACs and ADCs add.
   - ``ir_drop`` convolves the one of those errors that is far from normal.
   - ``column_statistics`` puts these together for a column, whose states are its counts.
   - A SAC has too many states to list, so ``sac_sampling`` draws them and ``sac_statistics`` bins them.
   - Either way the result is a ``states.ConversionStates``. In it, ``shared_errors`` describes what another
     input meets again, for each of the ``column_kinds``.

2. **Its code error** (``conversion.code_errors``). The analog error is quantized and clipped. That gives the
   distribution of the code error, both alone and given each thing that two attempts can have in common.

3. **One attempt.** An *output*, such as a message bit, is a *phase* on a ring. It is wrong if its errors
   push it out of the right range.

   - ``outputs`` says what an operation's outputs are, and with what factors errors reach them.
   - ``causes`` lists every *cause*, which is a conversion or a stuck cell. What a cause does to one output
     is a *hit*.
   - ``attribution`` convolves the hits with the phase one after another, and so finds each one's *share*:
     the probability that it is the one that makes the output wrong.
   - ``correlated_errors`` corrects the shares of errors that add up in step, because every cycle meets the
     same cells and weights.
   - ``first_attempt`` runs this step for one *tile*, the arrays of one decryption or encryption.

4. **Retries.** Attempts share a key, a chip and often an input, so two fail together far more often than the
   square of one's rate. Each cause's probability is raised to a power first, and only then averaged over
   what is shared.

   - ``failed_attempts`` is the arithmetic of how many of a trial's attempts fail.
   - ``retries`` finds that distribution for groups of causes, for each thing that attempts can share.
   - ``bad_lines`` finds it for errors that add up, and ``own_noise`` for the scheme's noise in each bit.
   - ``overlap`` adds the rows that inputs drive in common, and ``rotation`` what else rotated ones share.
   - ``tile_failures`` adds the scheme's own failures, and takes the highest of the estimates.

5. **The operation.** ``failure_rate`` combines the tiles, and ``undetected`` counts the wrong messages that
   pass the CRC. ``limits`` says which rates may be over 2 bits off.

Conventions:

- Analog errors are in ON-cell currents, and variances in their squares.
- A ``pmf`` is an array of the probability of each value. Phi is the standard normal CDF.
- The *hazard* of a probability p is -ln(1 - p). The hazards of independent causes add up.
- Probabilities are added and multiplied, and a small one is never found as 1 minus a large one. That is why
  there are no FFTs, and why ``log1p`` and ``expm1`` are everywhere. ``precision`` guards against 0 and 1.
"""
