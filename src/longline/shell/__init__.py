"""Shell text: parsing, quoting, templates, marker framing and cleaning. Does no I/O."""
