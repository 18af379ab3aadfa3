"""Estimates failure rates that are too small to count, without bias and with intervals.

Call ``estimation.sampled_tail``. It estimates the rate of the very trials that ``saber_link.trials`` runs,
and shares nothing with the approximations of ``saber_link.tails``. docs/importance.md describes it for users.

A wrong attempt has at least one *cause*. So for a trial with n wrong attempts, which have N_1 ... N_n causes,

    P(n wrong attempts) = sum over scenarios of E[all of its tags are causes / (N_1 * ... * N_n)],

where a *scenario* names one possible cause, a *tag*, in each attempt. This is union sampling (Owen, Maximov
and Chertkov, arXiv 1710.06965). A *weighted trial* is one draw of that sum, made in four steps.

1. **Choose a scenario.** ``tags``, ``high_counts`` and ``tag_space`` list the tags. ``candidates`` draws
   thousands of scenarios with known probabilities, and ``guide`` picks among them by their ``features``.
2. **Make its errors happen.** ``local`` anneals the key, ciphertexts, cells, circuits and noise that the tags
   touch, and gives the weight of what it draws.
3. **Run the trial.** ``pinning`` puts those values into an ordinary chip, and ``whole_trial`` reads it with
   the dense engine, decodes it and counts the causes.
4. **Say why it failed**, in ``attribution``.

``batches`` does this eight times over. ``terms`` splits a rate into such sums, ``term_estimate`` keeps the
batches of one, and ``rates`` adds them up. ``estimation`` asks for more until the intervals are narrow, and
turns to ``plain`` trials where those are quicker. ``support`` says what is covered.

Logarithms are natural ones, in *nats*, unless their names say ``log2``.
"""
