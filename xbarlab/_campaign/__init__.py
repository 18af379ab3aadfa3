"""Defines the keys of a campaign, and reads and writes its TOML file.

``schema`` declares the keys, and ``keys`` looks them up by their dotted names. ``file`` reads a campaign:
``toml_text`` parses its text, ``entries`` checks its keys and values, and ``named_files`` reads the files
that they name.
"""
