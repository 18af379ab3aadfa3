"""Tells ngspice's complaints from its harmless messages."""

import re

# Whatever else ngspice writes to stderr means that the result cannot be trusted.
_HARMLESS_ON_STDERR = re.compile(
    r"""\s*(
        $
      | Note:\ can't\ find\ (the\ )?init(ialization)?\ file
      | Warning:\ can't\ find\ the\ initialization\ file\ spinit
      | Note:\ No\ compatibility\ mode\ selected
      | Using\ (SPARSE|KLU)
      | Note:\ (Starting\ )?((dynamic|true|spice3)\ )?(gmin|source)\ stepping(\ completed)?$
      | Note:\ One\ successful\ (gmin|source)\ step
      | Warning:\ (Further\ gmin\ increment|Last\ gmin\ step\ failed)
      | Warning:\ ((Dynamic|True|spice3)\ )?(gmin|source)\ step(ping)?\ failed
      | Note:\ Transient\ op\ (started|finished\ successfully)
      | Warning:\ Multiple\ 'option\ seed
      | warning,\ can't\ find\ model\ '.*'\ from\ line  # If it is no parameter, an error follows.
      | (Trying\ gmin|Supplies\ reduced)
      | (Note|Warning):\ \S+:\ (has\ )?no\ (DC\ )?value
      | Note:\ \S+:\ dc\ value\ used\ for\ op
      | Reference\ value
      | Checking\ parameters\ for\ BSIM  # Foundries' bins leave its usual ranges. A fault is called fatal.
      | Warning:\ \w+\ =\ \S+\ (is|may\ be)\ (negative|too\ (small|large))
      | Warning:\ output\ of\ command\ 'listing'\ will\ be\ truncated
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# Some faults are reported on stdout alone, where a node named `error` is listed too, before its voltage.
_FAULT_ON_STDOUT = re.compile(
    r"\s*((error|fatal)\b(?!\s+-?\d)|unrecognized parameter|warning: model issue)", re.IGNORECASE
)


def is_complaint(stream: str, line: str) -> bool:
    """Return whether a line that ngspice wrote to ``stream``, ``stdout`` or ``stderr``, reports a fault."""
    if stream == "stderr":
        return not _HARMLESS_ON_STDERR.match(line)
    return bool(_FAULT_ON_STDOUT.match(line))
