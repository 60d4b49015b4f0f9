"""Python, C, JavaScript and formulas. One sample's computation becomes loops once, and each language prints those."""
