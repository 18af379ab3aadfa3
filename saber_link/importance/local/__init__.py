"""A compiled model of just the hardware that a scenario's tags touch, and a Markov chain that runs on it.

The model is a network. Its *variables* are the independent random values of a trial: coefficients of the key
and of ciphertexts, and a standard normal for each error of a cell or a circuit. Its *nodes* are amplifiers,
converters, reads, sums and conversions. They give each tag a *score*, which is positive once the tag's error
has happened. Changing a variable updates only the nodes that it reaches.

- ``records`` defines the arrays, ``hardware`` fills those of a design, and ``builder`` and
  ``circuit_builder`` those of a scenario.
- ``lines`` and ``nodes`` are the physics, ``variables`` applies a change, and ``annealing`` runs the chain.

The model repeats what ``Chip`` and ``MatrixReader`` do, but it only steers. They decide whether a trial
failed, so a difference between the two would make an estimate noisy and not biased. Every trial compares
them.
"""
