"""The fast engine for rare misreads, which draws only the reads that can go wrong.

Start with ``engine``, which takes an attempt through the other modules:

1. ``bounds`` says, from a pilot, how far a read's level can lie from its count.
2. ``buckets`` sorts an input's reads by how near they may come to a converter's threshold.
3. ``thinning`` draws only the reads whose noise could cross one, and brackets their codes.
4. ``lazy_chips`` works out, through the full models, the few whose code is uncertain and matters.

``hidden_errors`` puts off drawing a column's cells until step 3 needs them, if they are ``nearly_normal``.
``converters`` holds the ADCs' errors, ``column_kernels`` and ``read_noise`` serve step 4, and
``applicability`` says which points the engine is for.
"""
