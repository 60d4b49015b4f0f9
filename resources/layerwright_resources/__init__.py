"""Icons, themes and examples."""
